#include "upkeep/verification.h"

#include "tier/bundle_file.h"
#include "usage/usage_records.h"
#include "util/quantity.h"

#include <fmt/format.h>
#include <sys/stat.h>

namespace jitstash {
namespace {

/// Fails with `damaged` unless the pack is exactly as it was written.
Result<void> check_pack(const Tier& tier, const PackRef& ref, std::size_t& entries,
                        Progress& progress) {
  const Pack pack = TRY(open_pack(tier, ref));
  std::size_t sound = 0;
  TRY(pack.for_each([&](const Slot& slot, const Record& record) {
    ++sound;
    entries += record.info().namespace_name == tables_namespace() ? 0U : 1U;
    progress.advance(slot.size);
  }));
  const auto damaged = [&](std::string cause) {
    return fail(ErrorKind::damaged, pack.source().path(), std::move(cause));
  };
  if (pack.recovered()) return damaged("its index is damaged or cut off");
  if (const std::size_t all = pack.index().slots().size(); sound < all) {
    return damaged(fmt::format("the checksum fails for {} of {} entries", all - sound, all));
  }
  if (!TRY(pack.has_sound_framing())) return damaged("a header is damaged");
  return {};
}

Result<void> repair_pack(FileSystem& file_system, const Tier& tier, const PackRef& ref) {
  Progress unseen;
  const auto all = [](const Digest&) { return true; };
  if (ref.owner != tier.trust().self) {
    return fail(ErrorKind::read_only, {},
                fmt::format("only its owner, uid {}, can repair it", ref.owner));
  }
  if (tier.is_own(ref)) {
    const auto writer = TRY(tier.open_writer(ref.namespace_name(), WritePolicy::named()));
    return rewrite(*writer, {&ref, 1}, all, unseen);
  }
  if (!ref.is_bundle()) {
    return fail(ErrorKind::read_only, {}, "jitstash did not write a file of this name here");
  }

  const FileStatus status = TRY(file_system.top().status(tier.path()));
  if (!status.is_file() || TRY(open_pack(tier, ref)).index().slots().empty()) {
    return fail(ErrorKind::invalid, {}, "it is a link, or may be no exported tier at all");
  }
  return write_bundle(file_system, tier.path(), status.mode & ACCESSPERMS,
                      [&](BundleWriter& bundle) -> Result<bool> {
                        EntryCopier copier(unseen, all, [&](const PackRef&, const Record& record) {
                          return bundle.add(record).map([] { return true; });
                        });
                        if (TRY(copier.copy(tier, {&ref, 1})).empty()) {
                          return Failure(copier.problems().front());
                        }
                        return true;
                      });
}

void note_repair(Verified::Damage& damage, const Result<void>& repaired) {
  damage.repaired = repaired.has_value();
  if (!repaired) damage.why_not_repaired = repaired.error().cause;
}

} // namespace

Result<Verified> verify(FileSystem& file_system, const Tier& tier, bool repair,
                        Progress& progress) {
  const auto whole = tier.trusting_all();
  Listing listing = TRY(whole->list({}));
  Verified result;
  progress.expect(total_size(listing.packs));
  for (const PackRef& ref : listing.packs) {
    std::size_t entries = 0;
    const auto checked = check_pack(*whole, ref, entries, progress);
    if (failed_as(checked, ErrorKind::missing)) continue; // A job has merged it.
    if (failed_as(checked, ErrorKind::newer)) {
      listing.skipped.push_back(checked.error());
      continue;
    }
    ++result.packs;
    result.entries += entries;
    result.bytes += ref.size;
    if (checked) continue;
    result.damage.push_back(
        {checked.error().subject, checked.error().cause, entries, checked.error().is_unread()});
    if (repair && checked.error().kind == ErrorKind::damaged) {
      note_repair(result.damage.back(), repair_pack(file_system, *whole, ref));
    }
  }
  for (const Error& problem : read_usage_records(tier, k_unlimited).problems) {
    if (problem.kind != ErrorKind::damaged) {
      listing.skipped.push_back(problem);
      continue;
    }
    result.damage.push_back({problem.subject, problem.cause});
    if (repair) note_repair(result.damage.back(), remove_usage_record(tier, problem.subject));
  }
  for (const Error& problem : listing.skipped) {
    if (problem.is_unread() && problem.kind != ErrorKind::newer) {
      result.damage.push_back({problem.subject, problem.cause, 0, true});
    } else {
      result.skipped.push_back(problem);
    }
  }
  return result;
}

} // namespace jitstash
