#include "pack/pack_writer.h"

#include "pack/layout.h"

namespace jitstash {

PackWriter::PackWriter(const Sink& sink) : m_sink(&sink), m_buffer(layout::header()) {}

Result<void> PackWriter::add(const Record& record) {
  if (m_slots.size() == layout::k_most_entries) {
    return fail(ErrorKind::invalid, m_sink->path(), "too many entries for one pack");
  }
  const auto size = static_cast<std::uint32_t>(record.bytes().size());
  const std::uint64_t offset = this->size();
  m_slots.push_back({record.id(), offset + layout::k_frame_size, size, record.rank()});
  m_buffer += layout::frame(offset, size);
  if (size >= k_mib) return flush().and_then([&] { return write(record.bytes()); });
  m_buffer += record.bytes();
  return m_buffer.size() >= k_mib ? flush() : Result<void>();
}

Result<Index> PackWriter::finish() {
  Index index(std::move(m_slots));
  m_buffer += index.encode();
  TRY(flush());
  return index;
}

Result<void> PackWriter::flush() {
  TRY(write(m_buffer));
  m_buffer.clear();
  return {};
}

Result<void> PackWriter::write(std::string_view bytes) {
  constexpr std::size_t k_piece = 2 * k_mib;
  constexpr std::uint64_t k_most_unsynced = 32 * k_mib;
  while (!bytes.empty()) {
    if (has_passed(m_deadline)) return fail(ErrorKind::timeout, m_sink->path(), "no time is left");
    const std::string_view piece = bytes.substr(0, k_piece);
    TRY(m_sink->write(piece));
    m_written += piece.size();
    bytes.remove_prefix(piece.size());
    if (m_deadline == Deadline::max() || m_written < m_next_sync) continue;
    TRY(m_sink->sync());
    m_next_sync = m_written + std::min(m_written, k_most_unsynced);
  }
  return {};
}

} // namespace jitstash
