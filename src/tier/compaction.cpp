#include "tier/compaction.h"

#include "pack/merge.h"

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

Result<void> merge_packs(const TierWriter& writer, const std::vector<PackRef>& inputs,
                         Deadline deadline) {
  std::vector<Pack> packs;
  std::vector<PackRef> opened;
  for (const PackRef& ref : inputs) {
    auto source = writer.open(ref);
    if (!source) continue;
    if (auto pack = Pack::open(std::move(*source))) {
      packs.push_back(std::move(*pack));
      opened.push_back(ref);
    }
  }
  ReadErrors errors(packs.size());
  if (std::ranges::any_of(packs, [](const Pack& pack) { return !pack.index().slots().empty(); })) {
    const auto stored = TRY(writer.store(random_name(), [&](PackWriter& output) {
      output.give_up_at(deadline);
      return merge(packs, output).map([&](const auto& read) { errors = read; });
    }));
    if (!stored) return {};
  }
  packs.clear(); // NFS keeps a removed file under another name for as long as it is open.
  for (std::size_t i = 0; i < opened.size(); ++i) {
    if (!errors[i]) best_effort(writer.remove(opened[i]));
  }
  return {};
}

} // namespace

Result<void> compact(const TierWriter& writer, const std::vector<PackRef>& damaged, Time now,
                     Duration claim_lifetime, Deadline deadline) {
  const auto [packs, leftovers] = TRY(writer.list());
  std::size_t removed = 0;
  for (const Leftover& leftover : leftovers) {
    if (now - leftover.modified > k_unfinished_lifetime && removed++ < k_most_unfinished_removed) {
      best_effort(leftover.remove());
    }
  }
  const auto inputs = choose_inputs(packs, damaged);
  if (inputs.empty()) return {};
  const auto claim = TRY(writer.claim(now, claim_lifetime));
  if (!claim) return {};
  auto merged = merge_packs(writer, inputs, deadline);
  return has_passed(deadline) ? Result<void>() : merged;
}

} // namespace jitstash
