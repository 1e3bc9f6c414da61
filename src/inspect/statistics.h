#pragma once

#include "config/catalog.h"
#include "tier/tier.h"
#include "usage/usage.h"

#include <optional>

namespace jitstash {

/// Sums up the sampled jobs, to show whether caching pays.
struct Statistics {
  struct Miss {
    std::string framework;
    std::string label;
    std::string why_uncacheable;
    std::size_t jobs = 0;
    Duration time{};
  };
  struct Job {
    Time end;
    Totals totals;
  };

  /// Says what a tier holds, and how much of that the jobs have used.
  struct TierUse {
    Totals totals;                        ///< It has the hits that the tier has served.
    std::optional<std::size_t> entries{}; ///< It is unset for a place that was not read.
    std::size_t entries_used = 0;
    std::uint64_t bytes = 0;
  };

  struct UserUse {
    std::size_t jobs = 0;
    Totals totals;
    std::uint64_t bytes = 0; ///< These lie in the tiers that were read.
  };

  bool is_of_all_users = false;
  bool leaves_out_users = false; ///< A tier also has other users' directories.
  Totals totals;
  std::map<std::string, Totals> frameworks;
  std::map<std::string, Totals> packages; ///< What has no package counts under its framework.
  std::map<std::string, TierUse> tiers;
  std::map<uid_t, UserUse> users;
  MemoryReport memory;   ///< Limits and peaks are the highest of any job.
  std::vector<Job> jobs; ///< The oldest comes first.
  std::vector<Miss> costliest;

  /// Counts the jobs that ended at `since` or later.
  static Statistics of(const Usage& usage, Time since = {});

  /// Reads the indexes of the tier's packs, to add its size and how many of its entries the jobs
  /// have used. Unless it is_of_all_users, the only user that it adds is the caller.
  Result<void> add_holdings(const std::shared_ptr<const Tier>& tier, const Usage& usage, Time since,
                            Duration timeout);
};

/// Returns a share between 0 and 1, or nothing if nothing was looked up.
std::optional<double> hit_rate(const Totals& totals);

} // namespace jitstash
