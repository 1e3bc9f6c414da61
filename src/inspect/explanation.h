#pragma once

#include "inspect/statistics.h"
#include "node/node_directory.h"
#include "tier/tier.h"

namespace jitstash {

struct Explained {
  const Event* compile;
  std::string reason; ///< One of the few that docs/facility.md lists.
  std::string detail;
};

/// Why each compile of the job missed, by what the tiers and the node hold now. Each of their
/// packs gets `timeout`.
std::vector<Explained> explain(const JobUsage& job,
                               const std::vector<std::shared_ptr<const Tier>>& tiers,
                               const std::shared_ptr<const NodeDirectory>& node, Duration timeout,
                               std::vector<Error>& problems);

} // namespace jitstash
