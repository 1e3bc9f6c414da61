#pragma once

#include "node/node.h"
#include "usage/usage.h"

namespace jitstash {

/// What `doctor` finds. It changes nothing, but for a probe that it removes at once.
struct DoctorReport {
  struct Problem {
    std::string what;
    std::string fix;
  };
  struct TierFacts {
    std::string path;
    std::string state; ///< "directory", "promoted", "file", "missing", "no answer" or "unreadable"
    std::string file_system{};
    bool writable = false;   ///< By this user's jobs.
    std::size_t entries = 0; ///< Sound and trusted.
    std::size_t for_this_cpu = 0;
    std::size_t untrusted = 0; ///< Packs, users' directories and entries.
    std::uint64_t bytes = 0;
  };
  struct NodeFacts {
    std::string path;
    std::string file_system;
    std::string frameworks_path;
    std::uint64_t bytes = 0;
  };
  struct HomeCache {
    std::string framework;
    std::string path;
    std::uint64_t bytes = 0;
  };

  std::vector<TierFacts> tiers;
  std::optional<NodeFacts> node;
  std::vector<HomeCache> in_home;
  Variables users_directories; ///< Frameworks' variables that jitstash leaves alone.
  std::uint64_t memory_limit = 0;
  std::optional<JobUsage> memory_job; ///< This is the latest job that had memory caches.
  std::vector<Problem> problems;

  /// A tier or a home that hangs costs one timeout.
  static DoctorReport of(FileSystem& file_system, const Context& context,
                         const Environment& environment);
};

} // namespace jitstash
