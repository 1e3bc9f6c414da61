#pragma once

#include "pack/index.h"
#include "pack/record.h"
#include "util/quantity.h"

namespace jitstash {

/// Streams records into an empty sink. It keeps the index and at most one large write in memory.
class PackWriter {
public:
  explicit PackWriter(const Sink& sink);

  /// From now on, writing fails with `timeout` past the deadline. What is written is synced as it
  /// grows, since the page cache would hide a slow server until it is too late to stop.
  void give_up_at(Deadline deadline) { m_deadline = deadline; }

  [[nodiscard]] Result<void> add(const Record& record);
  [[nodiscard]] std::uint64_t size() const { return m_written + m_buffer.size(); }
  /// Writes the index, and returns it. It does not sync.
  [[nodiscard]] Result<Index> finish();

private:
  Result<void> flush();
  Result<void> write(std::string_view bytes);

  const Sink* m_sink;
  std::string m_buffer;
  std::uint64_t m_written = 0;
  std::uint64_t m_next_sync = 4 * k_mib;
  Deadline m_deadline = Deadline::max();
  std::vector<Slot> m_slots;
};

} // namespace jitstash
