#pragma once

#include "tier/posix/tier_trust.h"
#include "tier/tier.h"

namespace jitstash {

/// Lists the trusted packs of these users in `format`, which is a tier's v1 directory. An empty
/// `namespace_name` stands for all. What vanishes meanwhile was purged or merged, and is no error.
Listing list_packs(const File& format, const std::vector<std::string>& users,
                   std::string_view namespace_name, TierTrust trust);

} // namespace jitstash
