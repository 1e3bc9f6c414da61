#include "upkeep/gc.h"

#include "upkeep/eviction.h"
#include "usage/usage_records.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

// Rewriting a larger pack only to have fewer would cost more than it saves.
constexpr std::uint64_t k_largest_to_compact = 64 * k_mib;
// Jobs that run now may be about to write there.
constexpr Duration k_empty_directory_lifetime = std::chrono::hours(1);

/// The file server's time, by which its files' times are to be judged. It is that of a new file, or
/// if none can be made that of the newest pack, which is no later.
Time server_time(const Tier& tier, const std::vector<PackRef>& own_packs) {
  const auto of_new_file = [&]() -> Result<Time> {
    const TierWriter place =
        TRY(TierWriter::open(tier, own_packs.empty() ? k_usage_directory : own_packs[0].directory(),
                             WritePolicy::named()));
    const AtomicFile probe = TRY(place.create(random_name() + std::string(k_unfinished_suffix)));
    return TRY(probe.file().status()).modified + k_file_clock_lag;
  };
  Time newest;
  for (const PackRef& pack : own_packs) newest = std::max(newest, pack.modified);
  return of_new_file().value_or(newest);
}

/// The use that the tier and the request know of, and all records that are unreadable or damaged.
UsageRecords whole_usage(const Tier& tier, const GcRequest& request) {
  UsageRecords records = read_usage_records(tier, k_unlimited);
  std::ranges::copy(request.elsewhere.problems, std::back_inserter(records.problems));
  records.usage.merge(request.elsewhere.usage);
  return records;
}

Failure refuse_to_evict(const Error& unread) {
  return fail(unread.kind, unread.subject,
              fmt::format("{}; without the usage records there, gc could evict what is in use, so "
                          "it has changed nothing. {}, or give --force",
                          unread.cause,
                          unread.kind == ErrorKind::damaged ? "Run \"jitstash verify --repair\""
                                                            : "Make them readable"));
}

/// Removes, or only counts, the unfinished files and claims of dead writers.
std::size_t remove_leftovers(const Tier& tier, const GcRequest& request, Time now) {
  const auto own = tier.user_directory(std::to_string(tier.trust().self));
  if (!own) return 0;
  std::size_t count = 0;
  for (const auto& namespace_name : own->list().value_or(std::vector<std::string>{})) {
    const auto directory = own->directory(namespace_name);
    const auto names = directory.and_then([](const File& opened) { return opened.list(); });
    if (!names) continue;
    for (const auto& name : *names) {
      if (!is_ours(name, k_unfinished_suffix) && name != k_claim) continue;
      const auto status = directory->status(name);
      if (!status || !status->is_file() || now - status->modified < request.unfinished_lifetime) {
        continue;
      }
      count += request.dry_run || directory->remove(name) ? 1U : 0U;
    }
    const Time changed = directory->status().value_or(FileStatus{}).modified;
    if (names->empty() && now - changed > k_empty_directory_lifetime && !request.dry_run) {
      best_effort(own->remove_directory(namespace_name));
    }
  }
  return count;
}

/// The time that ages are counted to. This node's clock may be ahead, so if anything is to go for
/// its age, the server is asked. Otherwise nothing is touched.
Time present_for(const Tier& tier, GcRequest request, const EvictionPlan& plan) {
  const Time here = tier.file_system().now();
  if (std::exchange(request.dry_run, true)) return here;
  const bool has_old =
      request.older_than && std::ranges::any_of(plan.copies, [&](const auto& copy) {
        return copy.used < here - *request.older_than;
      });
  if (!has_old && remove_leftovers(tier, request, here) == 0) return here;
  return std::min(here, server_time(tier, plan.packs));
}

/// Adds the plan's figures to `outcome`, and returns the packs to rewrite.
std::vector<PackRef> tally(const EvictionPlan& plan, GcOutcome& outcome) {
  std::vector<bool> changes(plan.packs.size());
  for (std::size_t i = 0; i < plan.copies.size(); ++i) {
    const auto& copy = plan.copies[i];
    auto& namespace_name = outcome.namespaces[from_file_name(plan.packs[copy.pack].directory())];
    if (copy.is_spare) {
      changes[copy.pack] = changes[plan.copies[i - 1].pack] = true;
    } else if (plan.stays(copy.id)) {
      namespace_name.bytes_after += (namespace_name.kept++ == 0 ? k_pack_overhead : 0) + copy.bytes;
    } else {
      ++namespace_name.evicted;
      changes[copy.pack] = true;
    }
  }
  std::map<std::string, int> small;
  for (const PackRef& pack : plan.packs) {
    small[pack.directory()] += pack.size <= k_largest_to_compact;
  }
  std::vector<PackRef> inputs;
  for (std::size_t i = 0; i < plan.packs.size(); ++i) {
    const PackRef& pack = plan.packs[i];
    auto& namespace_name = outcome.namespaces[from_file_name(pack.directory())];
    namespace_name.bytes_before += pack.size;
    if (changes[i] || (pack.size <= k_largest_to_compact && small[pack.directory()] > 1)) {
      inputs.push_back(pack);
      ++namespace_name.packs_rewritten;
    }
  }
  return inputs;
}

} // namespace

Result<GcOutcome> collect_garbage(const Tier& tier, const GcRequest& request, Progress& progress) {
  GcOutcome outcome;
  const Tier whole = trusting_all(tier);
  Listing listing = TRY(whole.list({}));
  if (!listing.packs.empty() && listing.packs.front().is_bundle()) {
    return fail(ErrorKind::invalid, tier.path(),
                "an exported file never changes; run gc on the tier, and export it again");
  }
  outcome.packs_of_others =
      std::erase_if(listing.packs, [&](const PackRef& ref) { return !is_own(tier, ref); });
  std::erase_if(listing.packs, is_data);

  const bool evicts = request.older_than || request.max_size != k_unlimited;
  const UsageRecords records = evicts ? whole_usage(tier, request) : UsageRecords{};
  EvictionPlan plan(whole, listing.packs, records.usage,
                    evicts ? Deadline::max() : Deadline::min());
  const Time now = present_for(tier, request, plan);
  const Time cutoff = request.older_than ? now - *request.older_than : Time{};
  plan.evict(cutoff, saturating_difference(request.max_size, usage_bytes(tier)), true);
  if (plan.evicted_before != Time{} && !records.problems.empty() && !request.force) {
    return refuse_to_evict(records.problems.front());
  }
  outcome.problems = records.problems;
  std::ranges::copy(plan.problems, std::back_inserter(outcome.problems));
  std::ranges::copy_if(listing.skipped, std::back_inserter(outcome.problems),
                       [&](const Error& one) {
                         return one.is_unread() && hides_entries_of(tier, {tier.trust().self}, one);
                       });
  const auto inputs = tally(plan, outcome);
  outcome.leftovers = remove_leftovers(tier, request, now);
  if (request.dry_run) return outcome;

  // It comes first, or after a kill warm nodes would publish the evicted entries again.
  const auto record_eviction = [&]() -> Result<void> {
    return plan.evicted_before == Time{}
               ? Result<void>()
               : write_evicted_before(TRY(open_usage_directory(tier)), plan.evicted_before);
  };
  auto recorded = record_eviction();
  progress.expect(total_size(inputs));
  for (const auto& [directory, packs] : by_directory(inputs)) {
    const auto stays = [&](const Digest& id) { return plan.stays(id); };
    if (const auto done = rewrite(whole, directory, packs, stays, progress); !done) {
      outcome.problems.push_back(done.error());
    }
  }
  if (!recorded) recorded = record_eviction(); // A full tier may have room now.
  if (!recorded) outcome.problems.push_back(recorded.error());
  return outcome;
}

} // namespace jitstash
