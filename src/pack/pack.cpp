#include "pack/pack.h"

#include "pack/layout.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_search_window = 64 * k_kib;

/// Returns the next offset from `from` on where a frame may start, or `size`.
Result<std::uint64_t> find_frame(const Source& file, std::uint64_t from, std::uint64_t size) {
  while (from + layout::k_frame_size <= size) {
    const std::string window =
        TRY(file.read(from, std::min<std::uint64_t>(k_search_window, size - from)));
    for (auto at = window.find(layout::k_frame_magic); at != std::string::npos;
         at = window.find(layout::k_frame_magic, at + 1)) {
      const auto frame = std::string_view(window).substr(at, layout::k_frame_size);
      ByteReader fields(frame.substr(layout::k_frame_magic.size()));
      if (frame == layout::frame(from + at, fields.number<std::uint32_t>())) return from + at;
    }
    from += window.size() - layout::k_frame_size + 1;
  }
  return size;
}

Result<Index> scan(const Source& file, std::uint64_t size) {
  std::vector<Slot> slots;
  std::uint64_t at = TRY(find_frame(file, layout::k_header_size, size));
  while (at < size) {
    const std::string size_field = TRY(file.read(at + layout::k_frame_magic.size(), 4));
    const auto record_size = ByteReader(size_field).number<std::uint32_t>();
    const std::uint64_t offset = at + layout::k_frame_size;
    if (offset + record_size > size) break; // The file was cut off.
    std::string bytes = TRY(file.read(offset, record_size <= k_largest_record ? record_size : 0));
    if (const auto record = Record::parse(std::move(bytes), file.path())) {
      slots.push_back({record->id(), offset, record_size, record->rank()});
    }
    at = TRY(find_frame(file, offset + record_size, size));
  }
  return Index(std::move(slots));
}

/// Reads the index, and refuses one with a slot beyond the end. Reading that slot would cost its
/// size in memory, and then look like a deleted file.
Result<Index> read_own_index(const Source& file, std::uint64_t size) {
  Index index = TRY(Index::read(file));
  const std::uint64_t end =
      size - layout::k_footer_size - (index.slots().size() * layout::k_slot_size);
  const auto fits = [end](const Slot& slot) {
    return slot.offset <= end && slot.size <= end - slot.offset;
  };
  if (std::ranges::all_of(index.slots(), fits)) return index;
  return fail(ErrorKind::damaged, file.path(), "its index leads beyond its end");
}

} // namespace

Result<Record> parse_record(std::string bytes, const Slot& slot, const std::string& origin) {
  Record record = TRY(Record::parse(std::move(bytes), origin));
  if (record.id() != slot.id)
    return fail(ErrorKind::damaged, origin, "its index names the wrong entry");
  return record;
}

Result<Record> read_record(const Source& pack, const Slot& slot) {
  return parse_record(TRY(pack.read(slot.offset, slot.size)), slot, pack.path());
}

Result<Time> read_creation_time(const Source& pack, const Slot& slot) {
  const std::string field =
      TRY(pack.read(slot.offset + Record::k_creation_time_offset, sizeof(std::uint64_t)));
  return ByteReader(field).time();
}

Result<Pack> Pack::open(File file, std::uint64_t largest_to_scan) {
  return open(std::make_unique<const File>(std::move(file)), largest_to_scan);
}

Result<Pack> Pack::open(std::unique_ptr<const Source> source, std::uint64_t largest_to_scan) {
  const Source& file = *source;
  const std::uint64_t size = TRY(file.size());
  auto index = read_own_index(file, size);
  if (index) return Pack(std::move(source), std::move(*index), false);
  if (index.error().kind != ErrorKind::damaged) return Failure(index.error());

  const std::string header =
      TRY(file.read(0, std::min<std::uint64_t>(size, layout::k_header_size)));
  ByteReader fields(header);
  if (fields.bytes(layout::k_magic.size()) == layout::k_magic &&
      fields.number<std::uint32_t>() > layout::k_version) {
    return fail(ErrorKind::newer, file.path(), "a later version of jitstash wrote it");
  }
  if (size > largest_to_scan) return Failure(index.error());
  Index scanned = TRY(scan(file, size));
  return Pack(std::move(source), std::move(scanned), true);
}

Result<bool> Pack::has_sound_framing() const {
  if (m_recovered || TRY(m_source->read(0, layout::k_header_size)) != layout::header())
    return false;
  std::uint64_t at = layout::k_header_size;
  for (const Slot& slot : m_index.in_file_order()) {
    if (slot.offset != at + layout::k_frame_size ||
        TRY(m_source->read(at, layout::k_frame_size)) != layout::frame(at, slot.size)) {
      return false;
    }
    at = slot.offset + slot.size;
  }
  const std::uint64_t index_size =
      (m_index.slots().size() * layout::k_slot_size) + layout::k_footer_size;
  return at + index_size == TRY(m_source->size());
}

Result<bool> Pack::for_each(const std::function<void(const Slot&, const Record&)>& visit) const {
  bool whole = !m_recovered;
  for (const Slot& slot : m_index.in_file_order()) {
    const auto record = read_record(*m_source, slot);
    if (record) {
      visit(slot, *record);
    } else if (record.error().kind == ErrorKind::damaged) {
      whole = false;
    } else {
      return Failure(record.error());
    }
  }
  return whole;
}

} // namespace jitstash
