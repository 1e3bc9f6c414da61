#pragma once

#include "config/settings.h"
#include "os/job.h"
#include "tier/trust.h"

namespace jitstash {

/// Says who is using the cache, and with which settings.
struct Context {
  Settings settings;
  Job job;
  Run run;
  Trust trust;
  std::vector<std::string> local_candidates;
  /// These are the extra owners of all that this process has loaded. Only LoadedOwners uses them.
  std::shared_ptr<Owners> extra_owners = std::make_shared<Owners>();

  static Context of(Settings settings, Run run, const Environment& environment,
                    const Install& install);

  [[nodiscard]] bool uses_tiers() const {
    return !settings.tiers.empty() && settings.share != ShareMode::none &&
           settings.cache != CacheMode::none;
  }
};

} // namespace jitstash
