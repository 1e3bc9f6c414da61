#pragma once

#include "base/settings.h"

#include <span>

namespace jitstash {

/// The exit status for jitstash's own errors, as with env(1).
constexpr int k_own_error = 125;

/// What every command starts from.
struct Invocation {
  Environment environment;
  Install install;
  Flags flags;
};

// Each command returns its exit status, or an error for the user.

/// `arguments` is the whole of main's argv, and `command` the part of it that is CMD.
Result<int> command_run(const Invocation& invocation, std::span<char*> arguments,
                        std::span<char*> command, bool verbose);

Result<int> command_env(const Invocation& invocation, const std::string& shell);

Result<int> command_ls(const Invocation& invocation, const std::vector<std::string>& tiers,
                       bool as_json);

/// Writes to stdout, and fails if that does.
Result<int> print(std::string_view text);

} // namespace jitstash
