#include "tier/compaction.h"

#include "pack/merge.h"
#include "tier/rewrite.h"

#include <algorithm>

namespace jitstash {
namespace {

// A job does not know the timeouts of other jobs, so it waits far longer than gc does.
constexpr Duration k_unfinished_lifetime = std::chrono::hours(1);
constexpr std::size_t k_most_unfinished_removed = 8;

std::vector<PackRef> choose_inputs(const std::vector<PackRef>& packs,
                                   const std::vector<PackRef>& damaged) {
  std::vector<PackRef> inputs;
  std::vector<const PackRef*> sound;
  std::vector<std::uint64_t> sizes;
  for (const PackRef& pack : packs) {
    if (std::ranges::count(damaged, pack.path, &PackRef::path) > 0) {
      inputs.push_back(pack);
    } else {
      sound.push_back(&pack);
      sizes.push_back(pack.size);
    }
  }
  for (const std::size_t chosen : choose_merge(sizes)) inputs.push_back(*sound[chosen]);
  return inputs;
}

} // namespace

Result<void> compact(const TierWriter& writer, const std::vector<PackRef>& damaged, Time now,
                     Duration claim_lifetime, Deadline deadline) {
  const auto [packs, leftovers] = TRY(writer.list());
  remove_old(leftovers, {now, k_unfinished_lifetime, k_most_unfinished_removed});
  const auto inputs = choose_inputs(packs, damaged);
  if (inputs.empty()) return {};
  const auto claim = TRY(writer.claim(now, claim_lifetime));
  if (!claim) return {};
  Progress unseen;
  auto merged = rewrite(writer, inputs, [](const Digest&) { return true; }, unseen, deadline);
  return has_passed(deadline) ? Result<void>() : merged;
}

} // namespace jitstash
