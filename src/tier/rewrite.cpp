#include "tier/rewrite.h"

#include "pack/bundle.h"
#include "pack/layout.h"
#include "pack/merge.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_packs_open_at_once = 64;
constexpr std::uint64_t k_most_cached = 16 * k_mib;
constexpr std::size_t k_smallest_entry = 64;
static_assert(k_full_pack / k_smallest_entry < layout::k_most_entries);

} // namespace

std::map<std::string, std::vector<PackRef>> by_namespace(std::span<const PackRef> packs) {
  std::map<std::string, std::vector<PackRef>> groups;
  for (const PackRef& pack : packs) groups[pack.namespace_name()].push_back(pack);
  return groups;
}

Result<std::vector<PackRef>>
EntryCopier::copy_with(const std::function<Result<Pack>(const PackRef&)>& open,
                       std::span<const PackRef> packs) {
  std::vector<PackRef> read;
  while (!packs.empty()) {
    std::vector<Pack> opened;
    std::vector<PackRef> refs;
    for (; !packs.empty() && opened.size() < k_packs_open_at_once; packs = packs.subspan(1)) {
      auto pack = open(packs.front());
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
        m_damage.push_back(
            {ErrorKind::damaged, opened[i].source().path(), "part of it is damaged"});
      }
    }
  }
  return read;
}

Result<void> PackSeries::add(const Record& record) {
  if (m_sink && m_pack->size() + record.bytes().size() > k_full_pack) TRY(finish());
  if (!m_sink) {
    while (!m_sink) m_sink = TRY(m_writer->begin(random_name()));
    m_pack.emplace(*m_sink).give_up_at(m_deadline);
  }
  TRY(m_pack->add(record));
  // A command may write many gigabytes that nobody here reads, and would push all else out of the
  // page cache. A job has a deadline, and so writes little.
  m_cached_bytes += record.bytes().size();
  if (m_deadline != Deadline::max() || m_cached_bytes < k_most_cached) return {};
  m_cached_bytes = 0;
  return m_sink->sync_and_uncache();
}

Result<void> PackSeries::finish() {
  const auto sink = std::move(m_sink);
  if (!sink) return {};
  TRY(m_pack->finish());
  TRY(sink->commit());
  return {};
}

Result<void> rewrite(const TierWriter& writer, std::span<const PackRef> packs,
                     const std::function<bool(const Digest&)>& stay, Progress& progress,
                     Deadline deadline) {
  PackSeries series(writer, deadline);
  EntryCopier copier(progress, stay, [&](const PackRef&, const Record& record) -> Result<bool> {
    if (has_passed(deadline)) return fail(ErrorKind::timeout, writer.path(), "no time is left");
    TRY(series.add(record));
    return true;
  });
  // A scan heeds no deadline, so a job leaves a very large damaged pack to gc.
  const auto read = TRY(
      copier.copy(writer, packs, deadline == Deadline::max() ? k_unlimited : k_largest_to_scan));
  TRY(series.finish());

  std::vector<Error> problems = copier.problems();
  for (const PackRef& pack : read) {
    if (const auto removed = writer.remove(pack); !removed) {
      problems.push_back(removed.error());
    }
  }
  for (const Error& problem : problems) {
    // A missing pack was merged by a job meanwhile, and one in a newer format is left alone.
    if (problem.kind != ErrorKind::missing && problem.kind != ErrorKind::newer) {
      return Failure(problem);
    }
  }
  return {};
}

} // namespace jitstash
