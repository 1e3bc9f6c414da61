#pragma once

#include "config/settings.h"

namespace jitstash {

/// A value that is not yet expanded or parsed, and the flag, variable or file that gave it.
struct Given {
  std::string text;
  std::string source;
};

/// The items of a list with commas, without spaces around them.
std::vector<std::string> items_of(std::string_view list);

/// The directory of an item "path:DIR" of the trust setting. Nothing for other items.
std::optional<std::string> trusted_path_in(std::string_view item);

/// A name or a number. `source` names the flag or variable in the error.
Result<uid_t> parse_user(const std::string& name, const std::string& source);
Result<gid_t> parse_group(const std::string& name, const std::string& source);

/// Sets what `value` says for `key`, if that holds no path and so means the same on every node.
Result<void> apply_value(Settings& settings, std::string_view key, const Given& value);

} // namespace jitstash
