#include "pack/index.h"

#include "pack/layout.h"
#include "pack/record.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace jitstash {

Index::Index(std::vector<Slot> slots) : m_slots(std::move(slots)) {
  const auto order = [](const Slot& slot) { return std::tie(slot.id, slot.rank); };
  if (!std::ranges::is_sorted(m_slots, {}, order)) std::ranges::sort(m_slots, {}, order);
  const auto repeats = std::ranges::unique(m_slots, {}, &Slot::id);
  m_slots.erase(repeats.begin(), repeats.end());
}

Result<Index> Index::read(const Source& file) {
  const auto damaged = [&] { return fail(ErrorKind::damaged, file.path(), "it has no index"); };
  const std::uint64_t size = TRY(file.size());
  if (size < layout::k_footer_size) return damaged();
  const std::uint64_t table_end = size - layout::k_footer_size;
  const std::string footer = TRY(file.read(table_end, layout::k_footer_size));

  ByteReader fields(footer);
  const Digest checksum = fields.digest();
  const std::size_t count = fields.number<std::uint32_t>();
  const std::size_t table_size = count * layout::k_slot_size;
  if (fields.number<std::uint32_t>() != layout::k_version || fields.rest() != layout::k_magic ||
      count > layout::k_most_entries || table_size > table_end) {
    return damaged();
  }
  const std::string table = TRY(file.read(table_end - table_size, table_size));
  if (digest(table) != checksum) return damaged();

  std::vector<Slot> slots(count);
  ByteReader in(table);
  for (Slot& slot : slots) {
    slot.id = in.digest();
    slot.offset = in.number<std::uint64_t>();
    slot.size = in.number<std::uint32_t>();
    slot.rank = in.number<std::uint32_t>();
    if (slot.size > k_largest_record) return damaged();
  }
  return Index(std::move(slots));
}

std::string Index::encode() const {
  std::string bytes;
  bytes.reserve((m_slots.size() * layout::k_slot_size) + layout::k_footer_size);
  for (const Slot& slot : m_slots) {
    append_digest(bytes, slot.id);
    append_number(bytes, slot.offset);
    append_number(bytes, slot.size);
    append_number(bytes, slot.rank);
  }
  append_digest(bytes, digest(bytes));
  append_number(bytes, static_cast<std::uint32_t>(m_slots.size()));
  append_number(bytes, layout::k_version);
  return bytes.append(layout::k_magic);
}

const Slot* Index::find(const Digest& id) const {
  // Ids are spread evenly, so the search starts where this one should be, and widens from there.
  constexpr int k_half = 32;
  const std::size_t guess = ((id.high >> k_half) * m_slots.size()) >> k_half;
  std::span<const Slot> near = m_slots;
  for (std::size_t reach = 4; reach < m_slots.size(); reach *= 4) {
    const std::size_t first = guess - std::min(guess, reach);
    const std::size_t last = std::min(guess + reach, m_slots.size() - 1);
    if (m_slots[first].id <= id && id <= m_slots[last].id) {
      near = near.subspan(first, last - first + 1);
      break;
    }
  }
  const auto found = std::ranges::lower_bound(near, id, {}, &Slot::id);
  return found != near.end() && found->id == id ? &*found : nullptr;
}

std::vector<Slot> Index::in_file_order() const {
  auto slots = m_slots;
  std::ranges::sort(slots, {}, &Slot::offset);
  return slots;
}

} // namespace jitstash
