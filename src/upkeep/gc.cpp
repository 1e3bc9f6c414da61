#include "upkeep/gc.h"

#include "upkeep/eviction.h"
#include "usage/usage_records.h"
#include "util/quantity.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

// Rewriting a larger pack only to have fewer would cost more than it saves.
constexpr std::uint64_t k_largest_to_compact = 64 * k_mib;

/// Returns the file server's time, by which its files' ages are to be judged. If the server cannot
/// be asked, it returns the time of the newest pack, which is no later.
Time server_time(const Tier& tier, const std::vector<PackRef>& own_packs) {
  const auto ask = [](const auto& section) { return section->server_time(); };
  const auto answer =
      own_packs.empty()
          ? tier.open_own_usage(WritePolicy::named()).and_then(ask)
          : tier.open_writer(own_packs[0].namespace_name(), WritePolicy::named()).and_then(ask);
  Time newest;
  for (const PackRef& pack : own_packs) newest = std::max(newest, pack.modified);
  return answer.value_or(newest);
}

/// Returns whether some job that could have used the tier has left a record.
bool knows_of_use(const Tier& tier, const Usage& own, const GcRequest& request) {
  // A promoted tier's own records only say when it was seeded.
  const bool is_promoted = tier.describe().value_or(TierDescription{}).is_promoted;
  const bool has_own =
      is_promoted ? request.elsewhere_is_named && !own.jobs.empty() : !own.last_use.empty();
  return has_own || std::ranges::any_of(request.elsewhere.usage.jobs, [&](const auto& job) {
           // The user may name the records because their jobs spell the tier's path in another way.
           const Totals totals = job.second.totals();
           return (request.elsewhere_is_named && totals.hits > 0) ||
                  (totals.hits + totals.compiles > 0 && job.second.may_have_read(tier.path()));
         });
}

Failure refuse_to_guess(const Tier& tier) {
  return fail(ErrorKind::invalid, tier.path(),
              "no usage record shows what jobs use of this tier, so gc has changed nothing. Name "
              "the tier that they write "
              "with --usage-from, or give --force to go by the entries' age");
}

/// Adds the usage that the request knows of, with its problems.
UsageRecords whole_usage(UsageRecords records, const GcRequest& request) {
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

/// Returns the time that ages are counted to. This node's clock, which says `here`, may be ahead.
/// So if anything is to go for its age, the server is asked; otherwise the tier is not touched.
Time present_for(const Tier& tier, const GcRequest& request, const EvictionPlan& plan,
                 std::span<const Leftover> leftovers, Time here) {
  if (request.dry_run) return here;
  const bool has_old_entries =
      request.older_than && std::ranges::any_of(plan.copies, [&](const auto& copy) {
        return copy.used < here - *request.older_than;
      });
  const Sweep trial{
      .now = here, .unfinished_lifetime = request.unfinished_lifetime, .dry_run = true};
  if (!has_old_entries && remove_old(leftovers, trial) == 0) return here;
  return std::min(here, server_time(tier, plan.packs));
}

/// Adds the plan's figures to `outcome`, and returns the packs to rewrite.
std::vector<PackRef> tally(const EvictionPlan& plan, GcOutcome& outcome) {
  std::vector<bool> changes(plan.packs.size());
  for (std::size_t i = 0; i < plan.copies.size(); ++i) {
    const auto& copy = plan.copies[i];
    auto& counts = outcome.namespaces[plan.packs[copy.pack].namespace_name()];
    if (copy.is_spare) {
      changes[copy.pack] = changes[plan.copies[i - 1].pack] = true;
    } else if (plan.stays(copy.id)) {
      counts.bytes_after += (counts.kept++ == 0 ? k_pack_overhead : 0) + copy.bytes;
    } else {
      ++counts.evicted;
      changes[copy.pack] = true;
    }
  }
  std::map<std::string, int> small;
  for (const PackRef& pack : plan.packs) {
    small[pack.namespace_name()] += pack.size <= k_largest_to_compact;
  }
  std::vector<PackRef> inputs;
  for (std::size_t i = 0; i < plan.packs.size(); ++i) {
    const PackRef& pack = plan.packs[i];
    auto& counts = outcome.namespaces[pack.namespace_name()];
    counts.bytes_before += pack.size;
    if (changes[i] || (pack.size <= k_largest_to_compact && small[pack.namespace_name()] > 1)) {
      inputs.push_back(pack);
      ++counts.packs_rewritten;
    }
  }
  return inputs;
}

/// Rewrites the `inputs` without the entries that the plan evicts.
void carry_out(const Tier& tier, const EvictionPlan& plan, const std::vector<PackRef>& inputs,
               Progress& progress, std::vector<Error>& problems) {
  // The eviction is recorded first, or after a kill warm nodes would publish the evicted entries
  // again.
  const auto record_eviction = [&]() -> Result<void> {
    return plan.evicted_before == Time{}
               ? Result<void>()
               : write_evicted_before(*TRY(tier.open_own_usage(WritePolicy::named())),
                                      plan.evicted_before);
  };
  auto recorded = record_eviction();
  progress.expect(total_size(inputs));
  for (const auto& [namespace_name, packs] : by_namespace(inputs)) {
    const auto stays = [&](const Digest& id) { return plan.stays(id); };
    const auto writer = tier.open_writer(namespace_name, WritePolicy::named());
    const auto done = writer ? rewrite(**writer, packs, stays, progress) : Failure(writer.error());
    if (!done) problems.push_back(done.error());
  }
  if (!recorded) recorded = record_eviction(); // A full tier may have room now.
  if (!recorded) problems.push_back(recorded.error());
}

} // namespace

Result<GcOutcome> collect_garbage(const Tier& tier, const GcRequest& request, Progress& progress) {
  GcOutcome outcome;
  const auto whole = tier.trusting_all();
  Listing listing = TRY(whole->list({}));
  if (!listing.packs.empty() && listing.packs.front().is_bundle()) {
    return fail(ErrorKind::invalid, tier.path(),
                "an exported file never changes; run gc on the tier, and export it again");
  }
  outcome.packs_of_others =
      std::erase_if(listing.packs, [&](const PackRef& ref) { return !tier.is_own(ref); });
  std::erase_if(listing.packs, is_data);

  const bool evicts = request.older_than || request.max_size != k_unlimited;
  UsageRecords records = evicts ? read_usage_records(tier, k_unlimited) : UsageRecords{};
  const bool is_use_known = knows_of_use(tier, records.usage, request);
  if (evicts) records = whole_usage(std::move(records), request);
  EvictionPlan plan(*whole, listing.packs, records.usage,
                    evicts ? Deadline::max() : Deadline::min());
  const Time here = tier.local_time();
  const auto leftovers = tier.list_leftovers();
  const Time now = present_for(tier, request, plan, leftovers, here);
  const Time cutoff = request.older_than ? now - *request.older_than : Time{};
  plan.evict(cutoff, saturating_difference(request.max_size, usage_bytes(tier)), true);
  if (plan.evicted_before != Time{} && !records.problems.empty() && !request.force) {
    return refuse_to_evict(records.problems.front());
  }
  const auto is_too_old = [&](const auto& copy) { return copy.used < cutoff; };
  if (!is_use_known && !request.force && std::ranges::any_of(plan.copies, is_too_old)) {
    return refuse_to_guess(tier);
  }
  outcome.problems = records.problems;
  for (const auto& [id, job] : records.usage.jobs) ++outcome.jobs_by_user[job.user];
  std::ranges::copy(plan.problems, std::back_inserter(outcome.problems));
  std::ranges::copy_if(
      listing.skipped, std::back_inserter(outcome.problems), [&](const Error& one) {
        return one.is_unread() && tier.may_hide_entries_of({tier.trust().self}, one);
      });
  const auto inputs = tally(plan, outcome);
  outcome.leftovers = remove_old(
      leftovers,
      {.now = now, .unfinished_lifetime = request.unfinished_lifetime, .dry_run = request.dry_run});
  if (!request.dry_run) carry_out(tier, plan, inputs, progress, outcome.problems);
  return outcome;
}

} // namespace jitstash
