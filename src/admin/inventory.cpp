#include "admin/inventory.h"

#include "base/threads.h"
#include "pack/pack.h"

#include <algorithm>
#include <tuple>

namespace jitstash {
namespace {

// The timeout is meant for one fetch; a large pack gets one for each such amount.
constexpr std::uint64_t k_bytes_per_timeout = 64 * k_mib;

struct Contents {
  std::vector<Inventory::Entry> entries;
  std::optional<Error> damage;
};

Result<Contents> read_pack(const Tier& tier, const PackRef& ref) {
  File file = TRY(tier.open(ref));
  const Pack pack = TRY(Pack::open(std::move(file)));
  Contents contents;
  const bool whole = TRY(pack.for_each([&](const Slot& slot, const Record& record) {
    const EntryInfo info = record.info();
    contents.entries.push_back({slot.id, slot.rank, std::string(info.space),
                                std::string(info.label), slot.size, info.compile_time, info.created,
                                pack.file().path()});
  }));
  if (!whole) contents.damage = {ErrorKind::damaged, pack.file().path(), "part of it is damaged"};
  return contents;
}

void keep_winners(std::vector<Inventory::Entry>& entries) {
  using Entry = Inventory::Entry;
  std::ranges::sort(entries, {}, [](const Entry& one) { return std::tie(one.id, one.rank); });
  const auto losers = std::ranges::unique(entries, {}, &Entry::id);
  entries.erase(losers.begin(), losers.end());
  std::ranges::stable_sort(entries, {},
                           [](const Entry& one) { return std::tie(one.space, one.label); });
}

} // namespace

Inventory take_inventory(const std::shared_ptr<const Tier>& tier, Duration timeout,
                         bool must_exist) {
  Inventory inventory;
  inventory.tier = tier->path();
  auto listing = Errand<Listing>(tier->path(), [tier, must_exist]() -> Result<Listing> {
                   if (must_exist) TRY(tier->file_system().top().status(tier->path()));
                   return tier->list({});
                 }).await(deadline_in(timeout));
  inventory.complete = listing.has_value();
  if (!listing) listing = Listing{{}, {listing.error()}};
  inventory.problems = std::move(listing->skipped);

  for (const PackRef& ref : listing->packs) {
    const auto timeouts = static_cast<std::int64_t>(1 + (ref.size / k_bytes_per_timeout));
    auto contents = Errand<Contents>(tier->path(), [tier, ref] {
                      return read_pack(*tier, ref);
                    }).await(deadline_in(timeouts * timeout));
    if (!contents) {
      inventory.problems.push_back(contents.error());
      inventory.complete = contents.error().kind != ErrorKind::timeout;
      if (inventory.complete) continue;
      break;
    }
    ++inventory.packs;
    inventory.bytes += ref.size;
    std::ranges::move(contents->entries, std::back_inserter(inventory.entries));
    if (const auto& damage = contents->damage) inventory.problems.push_back(*damage);
  }
  keep_winners(inventory.entries);
  return inventory;
}

} // namespace jitstash
