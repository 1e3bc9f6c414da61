#pragma once

#include "config/settings.h"

namespace jitstash {

/// A value that is not yet parsed.
struct Given {
  std::string text;
  std::string source; ///< The flag, variable or line of a file that gave it.
  /// The ~ and $NAME of paths are expanded from this. If it is null, paths stay as they are.
  const Environment* environment = nullptr;
};

/// Returns the items of a list with commas, without spaces around them.
std::vector<std::string> items_of(std::string_view list);

/// Returns the directory of an item "path:DIR" of the trust setting, and nothing for other items.
std::optional<std::string> trusted_path_in(std::string_view item);

// Each parser fails with `invalid` and a message that names the source and the fix.

/// Takes a name or a number.
Result<uid_t> parse_user(const std::string& name, const std::string& source);
Result<gid_t> parse_group(const std::string& name, const std::string& source);

/// Returns the value's place among the `choices`.
Result<std::size_t> parse_choice(const Given& value, const std::vector<std::string>& choices);
/// Takes on or off, and words that mean the same, such as 1 and false.
Result<bool> parse_switch(const Given& value);
Result<std::string> parse_path(const Given& value);
/// Returns the log setting for a word that names no file, such as "stderr", "1" or "off".
std::optional<std::string> log_word(std::string_view text);
Result<std::string> parse_log(const Given& value);
/// Keeps only the first of equal paths, and leaves out those in $SCRATCH if that is unset.
Result<std::vector<std::string>> parse_paths(const Given& value);
Result<std::vector<std::string>> parse_names(const Given& value);
Result<Duration> parse_timeout(const Given& value);
Result<std::uint64_t> parse_size_limit(const Given& value);
Result<MemoryLimit> parse_memory_limit(const Given& value);
Result<std::size_t> parse_count(const Given& value);
Result<TierAccess> parse_access(const Given& value);
Result<WiderTrust> parse_trust(const Given& value);

} // namespace jitstash
