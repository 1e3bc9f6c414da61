#pragma once

#include "tier/tier.h"

namespace jitstash {

struct BroadcastSummary {
  std::size_t entries = 0;
  std::uint64_t bytes = 0;
  bool complete = true; ///< It is false if a tier held more than fits, or could not all be read.
};

/// Reads what a job with these settings could load from its tiers into one private bundle at
/// `path`, to be sent to the job's nodes. A tier that hangs makes it fail with `timeout`.
Result<BroadcastSummary> write_broadcast_pack(FileSystem& file_system, const Settings& settings,
                                              const Trust& trust, const std::string& path);

} // namespace jitstash
