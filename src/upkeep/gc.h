#pragma once

#include "tier/rewrite.h"
#include "usage/history.h"

namespace jitstash {

struct GcRequest {
  std::uint64_t max_size = 0;
  std::optional<Duration> older_than;
  Duration unfinished_lifetime{}; ///< An unfinished file that is older belongs to a dead writer.
  bool dry_run = false;
  /// Jobs leave their records in the tier that they write, not in those that they read.
  History elsewhere{};
  bool elsewhere_is_named = false; ///< The user has said that those records concern this tier.
  bool force = false; ///< It evicts even if usage records are missing, or cannot be read.
};

struct GcOutcome {
  struct Namespace {
    std::size_t kept = 0;
    std::size_t evicted = 0;
    std::uint64_t bytes_before = 0;
    std::uint64_t bytes_after = 0;
    std::size_t packs_rewritten = 0;
  };

  std::map<std::string, Namespace> namespaces;
  std::map<uid_t, std::size_t> jobs_by_user; ///< It has judged by the records of these jobs.
  std::size_t leftovers = 0;
  std::size_t packs_of_others = 0;
  std::vector<Error> problems;
};

/// Evicts what was used least recently, merges small packs, and removes what dead writers left.
/// It fails, and changes nothing, if it would evict something and cannot read all usage records,
/// or would evict by age and has no record of a job that used the tier.
Result<GcOutcome> collect_garbage(const Tier& tier, const GcRequest& request, Progress& progress);

} // namespace jitstash
