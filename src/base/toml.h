#pragma once

#include "base/declaration.h"

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace jitstash {

/// `path` names the text in errors, which are `invalid`.
Result<toml::table> parse_toml(const std::string& content, const std::string& path);

/// "path:line"
std::string place_of(const toml::node& node, const std::string& path);

/// A key in lower case and with underscores, however it was typed.
std::string plain_key(std::string_view typed);

/// What stands below [framework].
Result<std::vector<Declaration>> declarations_in(const toml::node& frameworks,
                                                 const std::string& path);

} // namespace jitstash
