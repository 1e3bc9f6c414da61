#include "pack/merge.h"

#include "util/digest_set.h"

#include <algorithm>
#include <numeric>

namespace jitstash {
namespace {

constexpr std::size_t k_most_packs = 8;
constexpr std::size_t k_most_inputs = 64;
constexpr std::uint64_t k_most_bytes = 64 * k_mib;

} // namespace

Result<ReadErrors>
merge(std::span<const Pack> inputs, const std::function<bool(const Digest&)>& wanted,
      const std::function<Result<bool>(std::size_t input, const Record&)>& take) {
  std::vector<Slot> all;
  for (const Pack& input : inputs) {
    all.insert(all.end(), input.index().slots().begin(), input.index().slots().end());
  }
  const Index winners(std::move(all));

  ReadErrors errors(inputs.size());
  DigestSet written;
  // The second round fills in for winners that could not be read.
  for (const bool winners_only : {true, false}) {
    if (written.size() == winners.slots().size()) break;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      for (const Slot& slot : inputs[i].index().in_file_order()) {
        if (errors[i]) break;
        if (written.contains(slot.id) || !wanted(slot.id)) continue;
        if (winners_only && winners.find(slot.id)->rank != slot.rank) continue;
        const auto record = read_record(inputs[i].source(), slot);
        if (!record && record.error().kind != ErrorKind::damaged) errors[i] = record.error();
        if (record && TRY(take(i, *record))) written.insert(slot.id);
      }
    }
  }
  return errors;
}

std::vector<std::size_t> choose_merge(std::span<const std::uint64_t> sizes) {
  if (sizes.size() <= k_most_packs) return {};
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return sizes[i]; });

  // The count is chosen so that the largest input is the smallest share of the result.
  const std::size_t needed = sizes.size() - k_most_packs + 1;
  std::size_t taken = 0;
  double best_share = 1;
  std::uint64_t total = 0;
  for (std::size_t count = 1; count <= std::min(order.size(), k_most_inputs); ++count) {
    const std::uint64_t size = sizes[order[count - 1]];
    total += size;
    if (total > k_most_bytes) break;
    const double share = static_cast<double>(size) / static_cast<double>(total + 1);
    if (count > needed && share > best_share) continue;
    taken = count;
    best_share = share;
  }
  order.resize(taken < 2 ? 0 : taken);
  return order;
}

} // namespace jitstash
