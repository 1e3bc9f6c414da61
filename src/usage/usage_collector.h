#pragma once

#include "usage/usage.h"

#include <set>

namespace jitstash {

/// Makes the usage of one job from its events.
class UsageCollector {
public:
  void add(const Event& event);
  /// The result has no job if the run used no cache. A program that an event has named takes the
  /// place of the one in `identity`.
  [[nodiscard]] Usage finish(Time start, Time end, JobIdentity identity = {});

  /// Returns the entries that were hit, by namespace.
  [[nodiscard]] const std::map<std::string, std::set<Digest>>& hits() const { return m_hits; }

private:
  void keep_costliest();

  JobUsage m_job;
  std::map<std::string, std::set<Digest>> m_hits;
  std::vector<std::uint64_t> m_used;
};

} // namespace jitstash
