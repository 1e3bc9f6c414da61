#pragma once

#include "tier/tier_writer.h"

namespace jitstash {

/// Tidies a namespace after a job has published there. It removes a few old unfinished files, and
/// merges packs if there are too many or `damaged` names some. `now` is the server's time. A merge
/// that is not done by the deadline is dropped, which is no error.
Result<void> compact(const TierWriter& writer, const std::vector<PackRef>& damaged, Time now,
                     Duration claim_lifetime, Deadline deadline = Deadline::max());

} // namespace jitstash
