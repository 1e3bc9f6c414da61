#pragma once

#include "cli/commands.h"

#include <CLI/CLI.hpp>

#include <span>

namespace jitstash {

inline constexpr const char* k_description = "A cluster-safe cache for JIT-compiled kernels";
/// The options that are settings are in this group of the help.
inline constexpr const char* k_settings_group = "Settings";

/// One row of the table from which the parsers, the help, the man page and the completions are
/// made.
struct Command {
  std::string_view name;
  const char* summary; ///< It is empty for a command that only jitstash itself calls.
  Result<int> (*run)(const Invocation&);
  void (*add_options)(CLI::App&, Invocation&);
  std::string_view settings; ///< The settings with these keys concern it, or "all".
  const char* examples;

  [[nodiscard]] bool is_hidden() const { return *summary == '\0'; }
  /// Returns a parser that writes into `given`.
  [[nodiscard]] std::unique_ptr<CLI::App> parser(Invocation& given) const;
};

std::span<const Command> all_commands();
/// Returns null if there is no such command.
const Command* find_command(std::string_view name);

Failure unknown_command(const std::string& typed);

/// Returns the parser for a call with no command, whose help lists the commands.
std::unique_ptr<CLI::App> top_parser();

} // namespace jitstash
