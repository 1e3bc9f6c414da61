#include "inspect/inventory.h"

#include "pack/bundle.h"
#include "util/threads.h"

#include <algorithm>
#include <cerrno>
#include <tuple>

namespace jitstash {
namespace {

struct Contents {
  std::vector<Inventory::Entry> entries;
  std::map<Digest, Owner> untrusted;
  std::optional<Error> damage;
};

Result<Contents> read_pack(const Tier& tier, const PackRef& ref) {
  auto source = TRY(tier.open(ref));
  const Pack pack = TRY(Pack::open(std::move(source)));
  Contents contents;
  const bool whole = TRY(pack.for_each([&](const Slot& slot, const Record& record) {
    if (record.info().namespace_name == tables_namespace()) return;
    if (tier.admit(ref, record)) {
      return contents.entries.push_back(Inventory::Entry::of(record, pack.source().path()));
    }
    for (const Owner owner : record.owners()) {
      if (!tier.trust().admits_all({owner})) contents.untrusted.emplace(slot.id, owner);
    }
  }));
  if (!whole) contents.damage = {ErrorKind::damaged, pack.source().path(), "part of it is damaged"};
  return contents;
}

void keep_winners(std::vector<Inventory::Entry>& entries) {
  using Entry = Inventory::Entry;
  std::ranges::sort(entries, {}, [](const Entry& one) { return std::tie(one.id, one.rank); });
  const auto losers = std::ranges::unique(entries, {}, &Entry::id);
  entries.erase(losers.begin(), losers.end());
  std::ranges::stable_sort(
      entries, {}, [](const Entry& one) { return std::tie(one.namespace_name, one.label); });
}

} // namespace

Inventory::Entry Inventory::Entry::of(const Record& record, std::string pack) {
  const EntryInfo info = record.info();
  return {record.id(),
          record.rank(),
          std::string(info.namespace_name),
          std::string(info.label),
          record.bytes().size(),
          info.compile_time,
          info.created,
          std::move(pack),
          std::string(info.notes)};
}

Inventory take_inventory(const std::shared_ptr<const Tier>& tier, Duration timeout, bool must_exist,
                         const std::function<bool(const std::string& namespace_name)>& wanted) {
  Inventory inventory;
  inventory.tier = tier->path();
  auto listing = AbandonableTask<Listing>(tier->path(), [tier, must_exist]() -> Result<Listing> {
                   if (must_exist && TRY(tier->describe()).kind == TierDescription::Kind::missing) {
                     return fail_with_errno(ENOENT, tier->path());
                   }
                   return tier->list({});
                 }).await(deadline_in(timeout));
  inventory.complete = listing.has_value();
  if (!listing) listing = Listing{{}, {listing.error()}};
  inventory.problems = std::move(listing->skipped);

  for (const PackRef& ref : listing->packs) {
    if (wanted && !ref.is_bundle() && !wanted(ref.namespace_name())) continue;
    auto contents = AbandonableTask<Contents>(tier->path(), [tier, ref] {
                      return read_pack(*tier, ref);
                    }).await(deadline_in(time_to_read(ref.size, timeout)));
    if (!contents) {
      inventory.problems.push_back(contents.error());
      inventory.complete = contents.error().kind != ErrorKind::timeout;
      if (inventory.complete) continue;
      break;
    }
    ++inventory.packs;
    inventory.bytes += ref.size;
    std::ranges::move(contents->entries, std::back_inserter(inventory.entries));
    inventory.untrusted_entries.merge(contents->untrusted);
    if (const auto& damage = contents->damage) inventory.problems.push_back(*damage);
  }
  keep_winners(inventory.entries);
  for (const auto& entry : inventory.entries) inventory.untrusted_entries.erase(entry.id);
  return inventory;
}

} // namespace jitstash
