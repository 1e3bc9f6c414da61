#include "upkeep/promotion.h"

#include "tier/bundle_file.h"
#include "upkeep/gc.h"
#include "usage/import_events.h"
#include "usage/usage_records.h"
#include "util/quantity.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr int k_most_listings_of_source = 8;
constexpr mode_t k_exported_mode = 0644;

/// Gives `take` each entry of the caller's and of the `users`, without its extra owners. It skips
/// those that are `held`, and those with an extra owner who is not among the users.
Result<Promoted> copy_approved(const Tier& from, const std::set<uid_t>& users, Progress& progress,
                               const DigestSet& held,
                               const std::function<Result<void>(const Record&)>& take) {
  Promoted result;
  const auto whole = from.trusting_all();
  const Trust approval{from.trust().self, from.trust().install_owner, {false, users, {}, {}}};
  DigestSet found_held;
  DigestSet refused;
  const auto wanted = [&](const Digest& id) {
    if (held.contains(id)) found_held.insert(id);
    return !held.contains(id);
  };
  EntryCopier copier(progress, wanted, [&](const PackRef&, const Record& record) -> Result<bool> {
    if (const EntryInfo info = record.info();
        holds_imports(info.namespace_name) && topics_in(info.notes).contains(k_owner_only_topic)) {
      if (refused.insert(record.id())) ++result.private_modules;
      return false;
    }
    const Owners owners = record.owners();
    const auto unapproved =
        std::ranges::find_if(owners, [&](Owner one) { return !approval.admits_all({one}); });
    if (unapproved != owners.end()) {
      if (refused.insert(record.id())) ++result.entries_left_out[*unapproved];
      return false;
    }
    TRY(owners.empty() ? take(record) : take(record.with_owners({})));
    ++result.copied;
    result.bytes += record.bytes().size();
    return true;
  });

  // A job may merge packs away meanwhile; their entries are then in one that is new to us.
  std::set<std::string> seen;
  for (int listings = 1;; ++listings) {
    Listing listing = TRY(whole->list({}));
    std::erase_if(listing.packs, [&](const PackRef& ref) {
      if (!seen.insert(ref.version()).second) return true;
      const bool is_approved = ref.owner == approval.self || users.contains(ref.owner);
      if (!is_approved) ++result.packs_left_out[ref.owner];
      return !is_approved;
    });
    std::ranges::stable_sort(listing.packs, {}, &PackRef::namespace_name);
    progress.expect(total_size(listing.packs));
    const auto read = TRY(copier.copy(*whole, listing.packs));
    result.problems = std::move(listing.skipped);
    if (read.size() == listing.packs.size()) break;
    if (listings < k_most_listings_of_source) continue;
    result.problems.push_back({ErrorKind::stale, from.path(), "its packs keep changing"});
    break;
  }
  std::ranges::copy_if(copier.problems(), std::back_inserter(result.problems),
                       [](const Error& error) { return error.kind != ErrorKind::missing; });
  std::set<uid_t> owners = users;
  owners.insert(approval.self);
  const auto unread = std::ranges::find_if(
      result.problems, [&](const Error& one) { return from.may_hide_entries_of(owners, one); });
  if (unread != result.problems.end()) result.unread = *unread;
  std::ranges::copy(copier.damage(), std::back_inserter(result.problems));
  result.already_there = found_held.size();
  return result;
}

/// Returns the ids for which the caller has a sound record in the tier that any reader would take.
Result<DigestSet> held_in(const Tier& tier, Progress& progress) {
  DigestSet held;
  EntryCopier copier(
      progress, [](const Digest&) { return true; },
      [&](const PackRef&, const Record& record) {
        return record.owners().empty() && held.insert(record.id());
      });
  const auto packs = TRY(tier.list_own()).packs;
  progress.expect(total_size(packs));
  TRY(copier.copy(tier, packs));
  return held;
}

} // namespace

Result<Promoted> promote(const Tier& from, const Tier& to, const std::set<uid_t>& users,
                         Progress& progress) {
  const std::string destination = TRY(to.describe()).identity;
  if (!destination.empty() && destination == from.describe().value_or(TierDescription{}).identity) {
    return fail(ErrorKind::invalid, to.path(), "this is the tier to copy from; name another one");
  }
  const WritePolicy policy{.even_promoted = true, .create_readable = true};
  const auto usage_store = TRY(to.open_own_usage(policy));

  std::unique_ptr<const TierWriter> writer;
  std::optional<PackSeries> series;
  std::string open_namespace;
  std::vector<std::uint64_t> ids;
  const auto take = [&](const Record& record) -> Result<void> {
    const std::string_view namespace_name = record.info().namespace_name;
    if (!series || namespace_name != open_namespace) {
      if (series) TRY(series->finish());
      writer = TRY(to.open_writer(namespace_name, policy));
      series.emplace(*writer);
      open_namespace = namespace_name;
    }
    ids.push_back(record.id().low);
    return series->add(record);
  };
  Promoted result = TRY(copy_approved(from, users, progress, TRY(held_in(to, progress)), take));
  if (series) TRY(series->finish());
  if (result.copied > 0) {
    Usage published; // An entry's age starts here.
    published.note_use(std::move(ids), to.local_time());
    TRY(leave_usage(*usage_store, std::move(published), true));
  }

  if (!result.unread) TRY(to.mark_promoted());

  const GcRequest compaction{k_unlimited, std::nullopt, std::chrono::hours(1)};
  const GcOutcome compacted = TRY(collect_garbage(to, compaction, progress));
  for (const Error& problem : compacted.problems) {
    result.problems.push_back(problem);
    if (!result.unread) result.unread = problem;
  }
  return result;
}

Result<Promoted> export_tier(FileSystem& file_system, const Tier& from, const std::string& path,
                             const std::set<uid_t>& users, Progress& progress) {
  const File top = file_system.top();
  const auto existing = top.status(path);
  bool has_entries = false;
  if (failed_as(existing, &Error::is_unread)) return Failure(existing.error());
  if (existing) {
    // An empty file may be replaced, since mktemp makes one.
    bool replaceable = existing->is_file();
    if (replaceable && existing->size > 0) {
      const auto index = top.open_to_read(path).and_then(Index::read);
      if (failed_as(index, &Error::is_unread)) return Failure(index.error());
      replaceable = index.has_value();
      // One slot only says that the bundle is complete.
      has_entries = index && index->slots().size() > 1;
    }
    if (!replaceable) {
      return fail(ErrorKind::invalid, path,
                  "it exists, and is no exported tier; remove it, or name another file");
    }
  }
  Promoted result;
  TRY(write_bundle(file_system, path, k_exported_mode, [&](BundleWriter& bundle) -> Result<bool> {
    result = TRY(copy_approved(from, users, progress, {},
                               [&](const Record& record) { return bundle.add(record); }));
    if (const auto& unread = result.unread) {
      return fail(unread->kind, unread->subject,
                  unread->cause + "; the file would lack entries, so none was written");
    }
    // Jobs may rely on the earlier file, which may be the last to hold those entries.
    const auto damage = std::ranges::find(result.problems, ErrorKind::damaged, &Error::kind);
    if (has_entries && damage != result.problems.end()) {
      return fail(ErrorKind::damaged, damage->subject,
                  "it is damaged, so the earlier file stays; run \"jitstash verify\" on it");
    }
    if (!has_entries || result.copied > 0) return true;
    return fail(ErrorKind::invalid, from.path(),
                "it has no entry to copy, so the earlier file stays; remove that to replace it");
  }));
  return result;
}

} // namespace jitstash
