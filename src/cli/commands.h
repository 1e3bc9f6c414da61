#pragma once

#include "cli/invocation.h"

namespace jitstash {

/// The exit status for jitstash's own errors, as with env(1).
constexpr int k_own_error = 125;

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

Result<int> command_ls(const Invocation& invocation);
Result<int> command_stats(const Invocation& invocation);
Result<int> command_explain(const Invocation& invocation);
Result<int> command_doctor(const Invocation& invocation);

} // namespace jitstash
