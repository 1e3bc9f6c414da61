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
  bool force = false; ///< It evicts even if some usage records cannot be read.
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
  std::size_t leftovers = 0;
  std::size_t packs_of_others = 0;
  std::vector<Error> problems;
};

/// Evicts what was used least recently, merges small packs, and removes what dead writers left.
/// It fails, and changes nothing, if it would evict something and cannot read all usage records.
Result<GcOutcome> collect_garbage(const Tier& tier, const GcRequest& request, Progress& progress);

} // namespace jitstash
