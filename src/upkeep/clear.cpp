#include "upkeep/clear.h"

#include "config/catalog.h"
#include "tier/rewrite.h"
#include "usage/usage_records.h"

#include <algorithm>
#include <thread>

namespace jitstash {
namespace {

constexpr int k_most_rounds_of_clearing = 5;
constexpr Duration k_between_claims = std::chrono::milliseconds(100);

/// Returns the user's packs in the selected namespaces.
Result<std::vector<PackRef>> list_selected(const Tier& tier, uid_t user, const Selection& selection,
                                           ClearOutcome& outcome) {
  Listing listing = TRY(tier.trusting_all()->list({}));
  if (!listing.packs.empty() && listing.packs.front().is_bundle()) {
    return fail(ErrorKind::invalid, tier.path(),
                "an exported file never changes; clear the tier, and export it again");
  }
  for (const Error& error : listing.skipped) {
    const bool is_known = std::ranges::count(outcome.problems, error.subject, &Error::subject) > 0;
    if (error.is_unread() && !is_known && tier.may_hide_entries_of({user}, error))
      outcome.problems.push_back(error);
  }
  outcome.packs_of_others = 0;
  std::erase_if(listing.packs, [&](const PackRef& ref) {
    const bool is_users = ref.owner == user;
    const bool is_selected = selection.includes(ref.namespace_name());
    if (is_users) outcome.frameworks.insert(framework_of(ref.namespace_name()));
    if (!is_users && is_selected) ++outcome.packs_of_others;
    return !is_users || !is_selected;
  });
  return std::move(listing.packs);
}

/// Adds the pack's selected entries to the outcome, and returns whether it has any.
Result<bool> read_selected(const Tier& tier, const PackRef& ref, const Selection& selection,
                           ClearOutcome& outcome, Progress& progress) {
  bool has_some = false;
  const Pack pack = TRY(open_pack(*tier.trusting_all(), ref));
  TRY(pack.for_each([&](const Slot& slot, const Record& record) {
    progress.advance(slot.size);
    const EntryInfo info = record.info();
    if (!selection.includes(info.namespace_name, info.label, slot.id)) return;
    outcome.entries[slot.id] = {std::string(info.namespace_name), std::string(info.label),
                                slot.size};
    has_some = true;
  }));
  return has_some;
}

/// Returns the packs that have to change. With no label, that includes those that cannot be read.
std::vector<PackRef> choose_packs(const Tier& tier, std::vector<PackRef> packs,
                                  const Selection& selection, ClearOutcome& outcome,
                                  Progress& progress) {
  progress.expect(total_size(packs));
  std::erase_if(packs, [&](const PackRef& ref) {
    const auto has_some = read_selected(tier, ref, selection, outcome, progress);
    if (selection.label.empty() || failed_as(has_some, &Error::is_race)) return false;
    if (!has_some) outcome.problems.push_back(has_some.error());
    return !has_some.value_or(false);
  });
  return packs;
}

Result<void> remove_whole(const Tier& tier, const std::vector<PackRef>& packs) {
  for (const PackRef& ref : packs) {
    if (const auto removed = tier.remove(ref); !failed_as(removed, ErrorKind::missing))
      TRY(removed);
  }
  return {};
}

/// Waits until no job is merging there. One that is could write the cleared entries again.
std::unique_ptr<Claim> await_claim(const TierWriter& writer, Duration lifetime) {
  for (const Deadline deadline = deadline_in(lifetime); !has_passed(deadline);) {
    auto claim =
        writer.server_time().and_then([&](Time now) { return writer.claim(now, lifetime); });
    if (!claim) break; // On a full file system there is no claim, and no merge.
    if (*claim) return std::move(*claim);
    std::this_thread::sleep_for(k_between_claims);
  }
  return nullptr;
}

Result<void> remove_selected(const Tier& tier, const std::string& namespace_name,
                             const std::vector<PackRef>& packs, const ClearRequest& request,
                             const ClearOutcome& outcome) {
  const auto writer = TRY(tier.open_writer(namespace_name, WritePolicy::named()));
  const auto claim = await_claim(*writer, request.claim_lifetime);
  if (request.selection.label.empty()) return remove_whole(tier, packs);
  Progress unseen;
  return rewrite(
      *writer, packs, [&](const Digest& id) { return !outcome.entries.contains(id); }, unseen);
}

} // namespace

Result<ClearOutcome> clear_own(const Tier& tier, const ClearRequest& request, Progress& progress) {
  ClearOutcome outcome;
  const uid_t self = tier.trust().self;
  const Selection& selection = request.selection;
  auto packs = TRY(list_selected(tier, self, selection, outcome));
  // The note comes first, or a warm node could publish what has just been removed.
  const Clearing clearing{digest(random_name()), selection};
  auto noted = request.dry_run ? Result<void>() : leave_clearing(tier, request.policy, clearing);
  if (!noted && noted.error().kind != ErrorKind::full) return Failure(noted.error());

  // A job may publish or merge meanwhile, so each round looks at the packs that are new.
  std::set<std::string> seen;
  for (int round = 0; round < k_most_rounds_of_clearing; ++round) {
    if (round > 0) packs = TRY(list_selected(tier, self, selection, outcome));
    std::erase_if(packs, [&](const PackRef& ref) { return !seen.insert(ref.version()).second; });
    const auto chosen = choose_packs(tier, packs, selection, outcome, progress);
    if (request.dry_run || chosen.empty()) break;
    for (const auto& [namespace_name, some] : by_namespace(chosen)) {
      const auto removed = remove_selected(tier, namespace_name, some, request, outcome);
      if (!removed) outcome.problems.push_back(removed.error());
    }
  }
  if (!noted)
    noted = leave_clearing(tier, request.policy, clearing); // A full tier may have room now.
  if (!noted) outcome.problems.push_back(noted.error());
  return outcome;
}

Result<ClearOutcome> clear_user(const Tier& tier, uid_t user, const ClearRequest& request,
                                Progress& progress) {
  ClearOutcome outcome;
  const auto packs = choose_packs(tier, TRY(list_selected(tier, user, request.selection, outcome)),
                                  request.selection, outcome, progress);
  outcome.packs_of_others = 0;
  if (request.dry_run) return outcome;
  TRY(remove_whole(tier, packs));
  const auto records = tier.open_usage_of(user);
  if (!records || !request.selection.framework.empty()) return outcome;
  for (const auto& name : TRY((*records)->list())) {
    if (is_generated_name(name, k_usage_suffix)) TRY((*records)->remove(name));
  }
  return outcome;
}

} // namespace jitstash
