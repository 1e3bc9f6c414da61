#pragma once

#include "pack/layout.h"
#include "tier/rewrite.h"
#include "usage/usage.h"

#include <algorithm>

namespace jitstash {

// Eviction works on the caller's own packs. Like Tier's, these calls may block for ever.

constexpr std::uint64_t k_pack_overhead = layout::k_header_size + layout::k_footer_size;

/// Version 0.1 stored programs' own pytools dictionaries in these namespaces. They are not caches,
/// so nothing evicts them.
bool holds_pytools_data(std::string_view namespace_name);

bool is_data(const PackRef& pack);

std::uint64_t saturating_difference(std::uint64_t amount, std::uint64_t part);

/// Decides which entries of some packs go.
class EvictionPlan {
public:
  struct Copy {
    Digest id;
    Time used;
    std::uint32_t bytes;
    std::uint32_t pack;
    bool is_spare = false; ///< Another pack has it too.
  };

  EvictionPlan(const Tier& tier, const std::vector<PackRef>& listed, const Usage& usage,
               Deadline deadline);

  /// Evicts what was last used before `cutoff`, and then the oldest until the rest fits `room`.
  void evict(Time cutoff, std::uint64_t room, bool spares_go);

  [[nodiscard]] bool stays(const Digest& id) const {
    return !std::ranges::binary_search(m_evicted, id);
  }

  std::vector<PackRef> packs;
  std::vector<Copy> copies; ///< By id.
  std::vector<Error> problems;
  Time evicted_before;

private:
  Result<void> add(const Tier& tier, const PackRef& ref, const Usage& usage, Deadline deadline);

  std::vector<Digest> m_evicted;
};

/// What a job does after it has published: if the tier holds more than `max_size`, one node evicts
/// as much as it can by the deadline. `recent` is what this job has used, and `now` the server's
/// time.
Result<void> keep_within(const Tier& tier, std::uint64_t max_size, const Usage& recent, Time now,
                         Duration lifetime, Deadline deadline);

} // namespace jitstash
