#pragma once

#include "os/file_system.h"
#include "tier/tier.h"

namespace jitstash {

/// Returns the tier at `location`, which is an absolute path. It touches no storage and cannot
/// fail: whether a directory, an exported file or nothing is there is found out at each call.
std::shared_ptr<const Tier> open_tier(const std::string& location, const Trust& trust,
                                      FileSystem& file_system = FileSystem::real());

} // namespace jitstash
