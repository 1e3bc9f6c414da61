#pragma once

#include "pack/index.h"
#include "pack/record.h"

namespace jitstash {

/// Streams records into an empty file. It keeps the index and at most one large write in memory.
class PackWriter {
public:
  explicit PackWriter(const File& file);

  [[nodiscard]] Result<void> add(const Record& record);
  [[nodiscard]] std::uint64_t size() const { return m_written + m_buffer.size(); }
  /// Writes the index, and returns it. It does not sync.
  [[nodiscard]] Result<Index> finish();

private:
  Result<void> flush();

  const File* m_file;
  std::string m_buffer;
  std::uint64_t m_written = 0;
  std::vector<Slot> m_slots;
};

} // namespace jitstash
