#include "upkeep/broadcast.h"

#include "tier/bundle_file.h"
#include "tier/open_tier.h"
#include "tier/rewrite.h"
#include "usage/clearing.h"
#include "util/threads.h"

#include <algorithm>

namespace jitstash {
namespace {

using ListedTier = std::pair<std::shared_ptr<const Tier>, std::vector<PackRef>>;

Result<BroadcastSummary> copy_into_bundle(const std::vector<ListedTier>& sources,
                                          BroadcastSummary summary, std::uint64_t room,
                                          FileSystem& file_system, const std::string& path,
                                          Deadline deadline) {
  TRY(write_bundle(file_system, path, 0600, [&](BundleWriter& bundle) -> Result<bool> {
    const Tier* tier = nullptr;
    Progress unseen;
    const auto has_room = [&](const Digest&) {
      summary.complete = summary.complete && summary.bytes < room;
      return summary.bytes < room;
    };
    EntryCopier copier(
        unseen, has_room, [&](const PackRef& pack, const Record& record) -> Result<bool> {
          if (has_passed(deadline)) {
            return fail(ErrorKind::timeout, tier->path(), "no answer in time");
          }
          const auto owners = tier->admit(pack, record);
          if (!owners) return false;
          TRY(owners->empty() ? bundle.add(record) : bundle.add(record.with_owners(*owners)));
          ++summary.entries;
          summary.bytes += record.bytes().size();
          return true;
        });
    Clearings clearings;
    for (const auto& [source, packs] : sources) {
      tier = source.get();
      TRY(copier.copy(*source, packs));
      // Nodes that rely on the pack do not read the tiers, and so learn of clearings here.
      const auto own = read_clearings(*source);
      summary.complete = summary.complete && own;
      std::ranges::copy(own.value_or(Clearings{}), std::back_inserter(clearings));
    }
    if (!clearings.empty()) TRY(bundle.add_table(k_clearings_table, encode_clearings(clearings)));
    summary.complete = summary.complete && copier.problems().empty();
    return summary.complete;
  }));
  return summary;
}

} // namespace

Result<BroadcastSummary> write_broadcast_pack(FileSystem& file_system, const Settings& settings,
                                              const Trust& trust, const std::string& path) {
  std::vector<ListedTier> sources;
  std::vector<AbandonableTask<Listing>> listings;
  for (const auto& place : settings.tiers) {
    const auto tier = sources.emplace_back(open_tier(place, trust, file_system), 0).first;
    listings.emplace_back(place, [tier] { return tier->list({}); });
  }
  BroadcastSummary summary;
  std::uint64_t bytes = 0;
  const Deadline listed = deadline_in(settings.timeout);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    Listing listing = TRY(listings[i].await(listed));
    const auto is_untrusted = [](const Error& error) { return error.kind == ErrorKind::untrusted; };
    summary.complete = summary.complete && std::ranges::all_of(listing.skipped, is_untrusted);
    // If not all fits, the newest is the likeliest to be needed.
    std::ranges::stable_sort(listing.packs, std::greater(), &PackRef::modified);
    bytes += total_size(listing.packs);
    sources[i].second = std::move(listing.packs);
  }
  const std::uint64_t room = settings.local_max_size / 2;
  const Deadline deadline = deadline_in(time_to_read(std::min(bytes, room), settings.timeout));
  return AbandonableTask<BroadcastSummary>("the tiers",
                                           [=, &file_system] {
                                             return copy_into_bundle(sources, summary, room,
                                                                     file_system, path, deadline);
                                           })
      .await(deadline);
}

} // namespace jitstash
