#pragma once

#include "config/setting_values.h"

#include <span>

namespace jitstash {

/// One row of the table from which flags, variables, TOML keys, the help, the man page and the
/// completions are made.
struct SettingInfo {
  enum class Form : std::uint8_t {
    word,      ///< One value, which means the same on every node.
    path,      ///< One path.
    path_list, ///< Paths with colons between them.
    item_list, ///< Items with commas between them.
  };

  std::string_view key; ///< The name in the TOML file, such as "local_dir".
  Form form;
  std::string_view value_name;
  std::string_view help;
  /// For a `word`, this is a value that a user could type. For the others, it is a description.
  std::string_view default_text;
  /// The words that the shell completes, with spaces between them. For a setting whose value is an
  /// enumeration, they are in its order.
  std::string_view choices;
  /// Parses the value into `settings`. Fails with `invalid` and a message for the user.
  Result<void> (*apply)(Settings& settings, const SettingInfo& info, const Given& value);

  [[nodiscard]] std::string flag() const;
  [[nodiscard]] std::string variable() const;
  [[nodiscard]] bool holds_paths() const { return form == Form::path || form == Form::path_list; }
};

inline constexpr std::string_view k_variable_prefix = "JITSTASH_";

std::span<const SettingInfo> all_settings();
/// Returns null if there is no such setting.
const SettingInfo* find_setting(std::string_view key);
std::vector<std::string> setting_keys();

/// Returns the error for a name that is no setting, with a suggestion where one is close.
Failure unknown_setting(std::string subject, std::string_view name);

} // namespace jitstash
