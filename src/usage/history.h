#pragma once

#include "tier/tier.h"
#include "usage/usage.h"

namespace jitstash {

/// Holds what several tiers have recorded about past jobs.
struct History {
  Usage usage;
  std::vector<Error> problems;
  /// This has the last uses without those that `promote` records, from which entries age.
  Usage used_by_jobs{};

  /// Adds the tiers' records to what is `known`. The tiers are read at once, within `timeout`.
  static History read(const std::vector<std::shared_ptr<const Tier>>& tiers, bool all_users,
                      Duration timeout, Usage known = {});
};

} // namespace jitstash
