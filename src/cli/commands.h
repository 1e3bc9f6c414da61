#pragma once

#include "cli/invocation.h"

namespace jitstash {

/// jitstash's own errors end with this exit status, as those of env(1) do.
constexpr int k_own_error = 125;

/// The env command can print for these shells.
constexpr const char* k_shell_names = "sh, csh, fish, lmod, tcl";

// Each command returns its exit status, or an error for the user.

Result<int> command_run(const Invocation& invocation);
Result<int> command_env(const Invocation& invocation);
Result<int> command_broadcast(const Invocation& invocation);
Result<int> command_receive(const Invocation& invocation);

Result<int> command_init(const Invocation& invocation);
Result<int> command_promote(const Invocation& invocation);
Result<int> command_export(const Invocation& invocation);
Result<int> command_gc(const Invocation& invocation);
Result<int> command_verify(const Invocation& invocation);

Result<int> command_clear(const Invocation& invocation);
Result<int> command_config(const Invocation& invocation);
Result<int> command_help(const Invocation& invocation);
Result<int> command_ls(const Invocation& invocation);
Result<int> command_stats(const Invocation& invocation);
Result<int> command_explain(const Invocation& invocation);
Result<int> command_doctor(const Invocation& invocation);
Result<int> command_selftest(const Invocation& invocation);

/// Prints the man page. The build installs it.
Result<int> command_manual(const Invocation& invocation);
/// Prints what may follow in a shell. With no operand these are the commands, with a command its
/// options, and with an option after that the option's values.
Result<int> command_complete(const Invocation& invocation);

} // namespace jitstash
