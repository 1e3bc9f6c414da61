#include "tier/rewrite.h"

#include "pack/bundle.h"
#include "pack/layout.h"
#include "pack/merge.h"
#include "util/quantity.h"
#include "util/text.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_packs_open_at_once = 64;
constexpr std::size_t k_smallest_entry = 64;
static_assert(k_full_pack / k_smallest_entry < layout::k_most_entries);

} // namespace

Result<void> check_is_tier(const Tier& tier) {
  const auto top = tier.file_system().top().directory(tier.path(), Links::follow);
  if (failed_as(top, ErrorKind::not_directory)) return {}; // It may be an exported one.
  const auto format =
      top.and_then([](const File& root) { return root.status(k_format_directory); });
  if (!failed_as(format, ErrorKind::missing)) return format.map([](const FileStatus&) {});
  if (top && top->list().value_or(std::vector<std::string>{"?"}).empty()) return {}; // Purged.
  return fail(
      ErrorKind::invalid, tier.path(),
      "there is no tier here; give a directory of JITSTASH_PATH, as \"jitstash ls\" shows them");
}

Tier trusting_all(const Tier& tier) {
  Trust trust = tier.trust();
  trust.wider.tiers.insert(tier.path());
  return {tier.file_system(), tier.path(), std::move(trust)};
}

Result<Pack> open_pack(const Tier& tier, const PackRef& ref) {
  return Pack::open(TRY(tier.open(ref)), k_unlimited);
}

bool is_own(const Tier& tier, const PackRef& ref) {
  return ref.owner == tier.trust().self && is_ours(ref.name(), k_pack_suffix) &&
         ref.path.starts_with(std::to_string(tier.trust().self) + '/');
}

bool hides_entries_of(const Tier& tier, const std::set<uid_t>& users, const Error& problem) {
  if (problem.kind == ErrorKind::missing) return false;
  const std::string format = tier.path() + '/' + k_format_directory + '/';
  if (!problem.subject.starts_with(format)) return true;
  const auto directory = tier.file_system().top().status(
      problem.subject.substr(0, problem.subject.find('/', format.size())));
  return !directory || users.contains(directory->owner);
}

std::map<std::string, std::vector<PackRef>> by_directory(std::span<const PackRef> packs) {
  std::map<std::string, std::vector<PackRef>> groups;
  for (const PackRef& pack : packs) groups[pack.directory()].push_back(pack);
  return groups;
}

Result<std::vector<PackRef>> EntryCopier::copy(const Tier& tier, std::span<const PackRef> packs) {
  std::vector<PackRef> read;
  while (!packs.empty()) {
    std::vector<Pack> opened;
    std::vector<PackRef> refs;
    for (; !packs.empty() && opened.size() < k_packs_open_at_once; packs = packs.subspan(1)) {
      auto pack = open_pack(tier, packs.front());
      if (pack) {
        opened.push_back(std::move(*pack));
        refs.push_back(packs.front());
      } else {
        m_problems.push_back(pack.error());
      }
    }
    const auto wanted = [this](const Digest& id) { return !m_taken.contains(id) && m_wanted(id); };
    const auto take = [&](std::size_t input, const Record& record) -> Result<bool> {
      m_progress->advance(record.bytes().size());
      const bool is_entry = record.info().namespace_name != tables_namespace();
      const bool taken = is_entry && TRY(m_take(refs[input], record));
      (taken ? m_taken : m_passed_over).insert(record.id());
      return taken || !is_entry;
    };
    const auto errors = TRY(merge(opened, wanted, take));
    for (std::size_t i = 0; i < refs.size(); ++i) {
      if (errors[i]) {
        m_problems.push_back(*errors[i]);
        continue;
      }
      read.push_back(refs[i]);
      const auto is_lost = [&](const Slot& slot) {
        return !m_passed_over.contains(slot.id) && wanted(slot.id);
      };
      if (opened[i].recovered() || std::ranges::any_of(opened[i].index().slots(), is_lost)) {
        m_damage.push_back({ErrorKind::damaged, opened[i].file().path(), "part of it is damaged"});
      }
    }
  }
  return read;
}

Result<void> PackSeries::add(const Record& record) {
  if (m_unfinished && m_unfinished->writer().size() + record.bytes().size() > k_full_pack)
    TRY(finish());
  while (!m_unfinished) m_unfinished = TRY(m_writer.begin(random_name()));
  return m_unfinished->writer().add(record);
}

Result<void> PackSeries::finish() {
  if (const auto unfinished = std::move(m_unfinished)) TRY(unfinished->commit());
  return {};
}

Result<void> rewrite(const Tier& tier, const std::string& directory, std::span<const PackRef> packs,
                     const std::function<bool(const Digest&)>& stay, Progress& progress,
                     Deadline deadline) {
  TierWriter writer = TRY(TierWriter::open(tier, directory, WritePolicy::named()));
  const File place = TRY(writer.directory().directory("."));
  PackSeries series(std::move(writer));
  EntryCopier copier(progress, stay, [&](const PackRef&, const Record& record) -> Result<bool> {
    if (has_passed(deadline)) return fail(ErrorKind::timeout, tier.path(), "no time is left");
    TRY(series.add(record));
    return true;
  });
  const auto read = TRY(copier.copy(tier, packs));
  TRY(series.finish());

  std::vector<Error> problems = copier.problems();
  for (const PackRef& pack : read) {
    if (const auto removed = place.remove(pack.name()); !removed) {
      problems.push_back(removed.error());
    }
  }
  for (const Error& problem : problems) {
    // What is missing, a job has merged meanwhile.
    if (problem.kind != ErrorKind::missing && problem.kind != ErrorKind::newer) {
      return Failure(problem);
    }
  }
  return {};
}

} // namespace jitstash
