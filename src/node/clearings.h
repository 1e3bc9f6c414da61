#pragma once

#include "node/node.h"
#include "usage/clearing.h"

namespace jitstash {

/// Returns the clearings whose entries this node has dropped.
Clearings applied_clearings(const NodeDirectory& directory);

/// Drops the node's loose entries for each of the clearings that it has not applied before.
void apply_clearings(Node& node, Clearings clearings);

} // namespace jitstash
