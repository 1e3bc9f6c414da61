#pragma once

#include "node/node.h"
#include "usage/clearing.h"

namespace jitstash {

/// Returns the clearings whose entries this node has dropped.
Clearings applied_clearings(const NodeDirectory& directory);

/// Drops the node's loose entries and staged files for each of the clearings that it has not
/// applied before.
void apply_clearings(Node& node, Clearings clearings);

/// Does the same in each of this user's node directories whose jobs have had the tier on their
/// path, and makes even a job step that is running list the tiers again.
void apply_clearings_at_once(const NodeDirectory& own, const std::string& tier,
                             const Clearings& clearings);

} // namespace jitstash
