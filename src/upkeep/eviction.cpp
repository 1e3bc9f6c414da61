#include "upkeep/eviction.h"

#include "usage/usage_records.h"
#include "util/quantity.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_other_users_read_in_a_job = 16;
// A job evicts a tenth of the limit more than it must, which spares the next ones the work.
constexpr std::uint64_t k_eviction_margin_divisor = 10;

} // namespace

bool is_data(const PackRef& pack) { return holds_pytools_data(pack.namespace_name()); }

std::uint64_t saturating_difference(std::uint64_t amount, std::uint64_t part) {
  return amount - std::min(amount, part);
}

EvictionPlan::EvictionPlan(const Tier& tier, const std::vector<PackRef>& listed, const Usage& usage,
                           Deadline deadline) {
  const LastUses last_uses(usage.last_use.begin(), usage.last_use.end());
  for (const PackRef& ref : listed) {
    const auto added = add(tier, ref, last_uses, deadline);
    if (!added && added.error().kind != ErrorKind::missing) problems.push_back(added.error());
  }
  std::ranges::sort(copies, {}, &Copy::id);
  for (std::size_t i = copies.size(); i-- > 1;) {
    copies[i].is_spare = copies[i].id == copies[i - 1].id;
    if (copies[i].is_spare) copies[i - 1].used = std::max(copies[i - 1].used, copies[i].used);
  }
}

void EvictionPlan::evict(Time cutoff, std::uint64_t room, bool spares_go) {
  std::uint64_t total = packs.size() * k_pack_overhead;
  std::map<Digest, std::uint64_t> spare_bytes;
  std::vector<const Copy*> order;
  for (const Copy& copy : copies) {
    if (copy.is_spare && spares_go) continue;
    total += copy.bytes;
    if (copy.is_spare) {
      spare_bytes[copy.id] += copy.bytes;
    } else {
      order.push_back(&copy);
    }
  }
  std::ranges::stable_sort(order, {}, &Copy::used);
  for (const Copy* copy : order) {
    if (copy->used >= cutoff && total <= room) break;
    const auto spare = spare_bytes.find(copy->id);
    total -= copy->bytes + (spare == spare_bytes.end() ? 0 : spare->second);
    m_evicted.insert(copy->id);
    evicted_before = copy->used + Duration(1);
  }
}

Result<void> EvictionPlan::add(const Tier& tier, const PackRef& ref, const LastUses& last_uses,
                               Deadline deadline) {
  const Pack pack = TRY(open_pack(tier, ref));
  std::vector<Copy> found;
  for (const Slot& slot : pack.index().in_file_order()) {
    const auto known =
        std::ranges::lower_bound(last_uses, slot.id.low, {}, &LastUses::value_type::first);
    Time used = known != last_uses.end() && known->first == slot.id.low ? known->second : Time{};
    // The entry may have been compiled after its last recorded use, on a node that leaves no
    // record. The pack's time, which each merge renews, serves only if there is no time to read the
    // entry's.
    if (used < ref.modified && !has_passed(deadline)) {
      used = std::max(used, std::min(TRY(read_creation_time(pack.source(), slot)), ref.modified));
    } else if (used == Time{}) {
      used = ref.modified;
    }
    constexpr std::uint32_t k_entry_overhead = layout::k_frame_size + layout::k_slot_size;
    found.push_back(
        {slot.id, used, slot.size + k_entry_overhead, static_cast<std::uint32_t>(packs.size())});
  }
  copies.insert(copies.end(), found.begin(), found.end());
  packs.push_back(ref);
  return {};
}

Result<void> keep_within(const Tier& tier, std::uint64_t max_size, const Usage& recent, Time now,
                         Duration lifetime, Deadline deadline) {
  if (max_size == k_unlimited) return {};
  auto packs = TRY(tier.list_own()).packs;
  std::erase_if(packs, [&](const PackRef& ref) { return !tier.is_own(ref) || is_data(ref); });
  if (total_size(packs) <= saturating_difference(max_size, usage_bytes(tier))) return {};

  const auto own = TRY(tier.open_own_usage(WritePolicy::named()));
  const auto claim = TRY(own->claim(now, lifetime));
  if (!claim) return {};
  UsageRecords records = read_usage_records(tier, k_other_users_read_in_a_job);
  // Without those records it could evict what is in use.
  if (records.own_unread) return Failure(*records.own_unread);
  for (const Error& problem : records.problems) {
    // A record that stays unreadable is ignored, or its owner could stop this user's eviction.
    const bool is_lasting = problem.kind == ErrorKind::denied || problem.kind == ErrorKind::newer;
    if (problem.is_unread() && !is_lasting) return Failure(problem);
  }
  records.usage.merge(recent);
  EvictionPlan plan(tier, packs, records.usage, fraction_of(deadline, 1, 3));
  plan.evict(
      {},
      saturating_difference(max_size - (max_size / k_eviction_margin_divisor), usage_bytes(tier)),
      false);

  // The packs with the least to copy are rewritten first, so that a short timeout still gets some
  // done.
  std::vector<std::uint64_t> staying(plan.packs.size());
  std::set<std::uint32_t> changed;
  for (const auto& copy : plan.copies) {
    if (plan.stays(copy.id)) {
      staying[copy.pack] += copy.bytes;
    } else {
      changed.insert(copy.pack);
    }
  }
  std::vector order(changed.begin(), changed.end());
  std::ranges::stable_sort(order, {}, [&](std::uint32_t pack) { return staying[pack]; });
  best_effort(write_evicted_before(*own, plan.evicted_before));
  Progress unseen;
  for (const std::uint32_t index : order) {
    const PackRef& pack = plan.packs[index];
    const auto stays = [&](const Digest& id) { return plan.stays(id); };
    if (has_passed(deadline)) break;
    const auto writer = tier.open_writer(pack.namespace_name(), WritePolicy::named());
    if (writer) best_effort(rewrite(**writer, {&pack, 1}, stays, unseen, deadline));
  }
  return {};
}

} // namespace jitstash
