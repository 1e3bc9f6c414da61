#pragma once

#include "config/catalog.h"
#include "pack/layout.h"
#include "tier/rewrite.h"
#include "usage/usage.h"

namespace jitstash {

// Eviction works on the caller's own packs. As with Tier, any call may block for ever.

constexpr std::uint64_t k_pack_overhead = layout::k_header_size + layout::k_footer_size;

/// Returns whether the pack's namespace holds_pytools_data().
bool is_data(const PackRef& pack);

std::uint64_t saturating_difference(std::uint64_t amount, std::uint64_t part);

/// Decides which entries of some packs are evicted. It reads the packs, and changes nothing.
class EvictionPlan {
public:
  struct Copy {
    Digest id;
    Time used;
    std::uint32_t bytes;
    std::uint32_t pack;
    bool is_spare = false; ///< An earlier copy has the same id.
  };

  EvictionPlan(const Tier& tier, const std::vector<PackRef>& listed, const Usage& usage,
               Deadline deadline);

  /// Chooses what was last used before `cutoff`, and then the oldest entries until the rest fits
  /// `room`. With `spares_go`, the bytes of spare copies count as freed.
  void evict(Time cutoff, std::uint64_t room, bool spares_go);

  [[nodiscard]] bool stays(const Digest& id) const { return !m_evicted.contains(id); }

  std::vector<PackRef> packs;
  std::vector<Copy> copies; ///< They are sorted by id.
  std::vector<Error> problems;
  Time evicted_before; ///< It is zero until evict() has chosen an entry.

private:
  /// This is Usage::last_use in one array, which is much faster to search if it is large.
  using LastUses = std::vector<std::pair<std::uint64_t, Time>>;

  Result<void> add(const Tier& tier, const PackRef& ref, const LastUses& last_uses,
                   Deadline deadline);

  DigestSet m_evicted;
};

/// Evicts after a job has published. If this user has more than `max_size` in the tier, one node
/// evicts as much as it can by the deadline. `recent` is what this job has used, `now` is the
/// server's time, and `lifetime` is that of a claim.
Result<void> keep_within(const Tier& tier, std::uint64_t max_size, const Usage& recent, Time now,
                         Duration lifetime, Deadline deadline);

} // namespace jitstash
