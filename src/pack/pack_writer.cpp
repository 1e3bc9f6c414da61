#include "pack/pack_writer.h"

#include "pack/layout.h"

namespace jitstash {

PackWriter::PackWriter(const File& file) : m_file(&file), m_buffer(layout::header()) {}

Result<void> PackWriter::add(const Record& record) {
  if (m_slots.size() == layout::k_most_entries) {
    return fail(ErrorKind::invalid, m_file->path(), "too many entries for one pack");
  }
  const auto size = static_cast<std::uint32_t>(record.bytes().size());
  const std::uint64_t offset = this->size();
  m_slots.push_back({record.id(), offset + layout::k_frame_size, size, record.rank()});
  m_buffer.append(layout::frame(offset, size)).append(record.bytes());
  return m_buffer.size() >= k_mib ? flush() : Result<void>();
}

Result<Index> PackWriter::finish() {
  Index index(std::move(m_slots));
  m_buffer += index.encode();
  TRY(flush());
  return index;
}

Result<void> PackWriter::flush() {
  TRY(m_file->write(m_buffer));
  m_written += m_buffer.size();
  m_buffer.clear();
  return {};
}

} // namespace jitstash
