#pragma once

#include "cli/invocation.h"
#include "stage/stage.h"

namespace jitstash {

/// Deals with a command that starts the program out of the launcher's reach: in a container, or on
/// other nodes. For Apptainer it returns the variables that bring the cache along. Where that
/// cannot be done, it warns with the command that works, and returns none.
Variables reach_nested_command(const Invocation& invocation, Node& node, const Stage& stage);

} // namespace jitstash
