#pragma once

#include "inspect/statistics.h"
#include "node/node_directory.h"
#include "tier/tier.h"

namespace jitstash {

struct Explained {
  const Event* compile;
  std::string reason; ///< It is one of the few that the manual lists.
  std::string detail;
};

/// Returns why each compile of the job missed, judging by what the tiers and the node hold now.
/// Reading each pack may take `timeout`.
std::vector<Explained> explain(const JobUsage& job,
                               const std::vector<std::shared_ptr<const Tier>>& tiers,
                               const std::shared_ptr<const NodeDirectory>& node, Duration timeout,
                               std::vector<Error>& problems);

} // namespace jitstash
