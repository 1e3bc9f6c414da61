#pragma once

#include "node/node.h"
#include "usage/usage.h"

namespace jitstash {

// The node keeps the usage of its latest jobs, for `stats` and `explain` where no tier has it.

/// Returns no jobs if the node's record is missing or damaged.
Usage read_recent_jobs(const NodeDirectory& directory);

/// Returns the same for this user's node directories of all settings.
Usage read_all_recent_jobs(const NodeDirectory& directory);

/// Returns those of them that had this path, whatever their other settings.
Usage recent_jobs_with(const NodeDirectory& directory, const std::vector<std::string>& tiers);

void add_recent_jobs(Node& node, const Usage& usage);

} // namespace jitstash
