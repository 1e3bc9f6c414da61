#include "tier/leftovers.h"

namespace jitstash {

std::size_t remove_old(std::span<const Leftover> leftovers, const Sweep& sweep) {
  // A running job may be about to write into a namespace that is younger.
  constexpr Duration k_empty_namespace_lifetime = std::chrono::hours(1);
  std::size_t tried = 0;
  std::size_t removed = 0;
  for (const Leftover& leftover : leftovers) {
    const Duration age = sweep.now - leftover.modified;
    if (leftover.kind == Leftover::Kind::empty_namespace) {
      if (age > k_empty_namespace_lifetime && !sweep.dry_run) best_effort(leftover.remove());
    } else if (age >= sweep.unfinished_lifetime && tried++ < sweep.most_files) {
      removed += sweep.dry_run || leftover.remove() ? 1U : 0U;
    }
  }
  return removed;
}

} // namespace jitstash
