#include "sync/publishable_entries.h"

#include "pack/pack.h"

#include <algorithm>

namespace jitstash {

std::vector<Digest> PublishableEntries::ids() const {
  std::vector<Digest> ids;
  std::ranges::set_union(m_compiled.ids(), m_restricted.ids(), std::back_inserter(ids));
  return ids;
}

Time PublishableEntries::last_use(const Digest& id) const {
  return std::max(m_compiled.last_use(id), m_restricted.last_use(id));
}

std::vector<Digest> PublishableEntries::smallest_first(const std::vector<Digest>& ids) const {
  std::vector<std::pair<std::uint64_t, Digest>> sized;
  sized.reserve(ids.size());
  for (const Digest& id : ids) {
    const std::uint64_t size = m_compiled.size_of(id);
    sized.emplace_back(size > 0 ? size : m_restricted.size_of(id), id);
  }
  std::ranges::sort(sized);
  std::vector<Digest> sorted;
  sorted.reserve(sized.size());
  for (const auto& [size, id] : sized) sorted.push_back(id);
  return sorted;
}

Result<std::vector<Digest>>
PublishableEntries::add_to(PackWriter& pack, std::span<const Digest> ids, Deadline stop) const {
  constexpr std::uint64_t k_small_entry = 4 * k_mib;
  const std::uint64_t empty = pack.size();
  for (auto id = ids.begin(); id != ids.end(); ++id) {
    const LooseEntries* place = &m_compiled;
    auto record = place->read_or_fail(*id);
    if (failed_as(record, ErrorKind::missing)) {
      place = &m_restricted;
      record = place->read_or_fail(*id);
    }
    // A damaged entry would else stay pending for ever.
    if (failed_as(record, ErrorKind::damaged)) place->remove(*id);
    if (!record) continue;
    // An entry that would double the pack might not fit the time, and take the others with it.
    const std::uint64_t size = record->bytes().size();
    const bool is_outsize = size > std::max(pack.size(), k_small_entry);
    if (pack.size() > empty &&
        (has_passed(stop) || is_outsize || pack.size() + size > k_full_pack)) {
      return std::vector(id, ids.end());
    }
    TRY(pack.add(*record));
  }
  return {};
}

} // namespace jitstash
