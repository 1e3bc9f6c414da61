#pragma once

#include "os/file_system.h"
#include "pack/index.h"
#include "pack/record.h"

#include <functional>
#include <memory>

namespace jitstash {

/// Fails with `damaged` unless the bytes are a sound record with the slot's id.
Result<Record> parse_record(std::string bytes, const Slot& slot, const std::string& origin);

/// Returns the verified record in `slot`. Fails with `damaged`, or with `missing` if another node
/// deleted the file.
Result<Record> read_record(const Source& pack, const Slot& slot);

/// Reads only that field of the record, and so cannot verify it.
Result<Time> read_creation_time(const Source& pack, const Slot& slot);

// A longer scan would outlast the timeout, and so cost every job the whole tier.
constexpr std::uint64_t k_largest_to_scan = 256 * k_mib;

/// A pack takes no further entry past this size.
constexpr std::uint64_t k_full_pack = k_largest_to_scan - (32 * k_mib);

/// A Pack is an immutable file of entries. Any number of threads may call its const methods.
class Pack {
public:
  /// Reads the index and no entry. If the index is damaged, it scans the file for what is left.
  /// Fails with `newer` for another version of the format.
  static Result<Pack> open(std::unique_ptr<const Source> source,
                           std::uint64_t largest_to_scan = k_largest_to_scan);
  static Result<Pack> open(File file, std::uint64_t largest_to_scan = k_largest_to_scan);

  [[nodiscard]] const Source& source() const { return *m_source; }
  [[nodiscard]] const Index& index() const { return m_index; }
  /// Returns whether the index had to be rebuilt.
  [[nodiscard]] bool recovered() const { return m_recovered; }

  /// Calls `visit` for each undamaged record, in file order. Returns true if nothing was damaged.
  Result<bool> for_each(const std::function<void(const Slot&, const Record&)>& visit) const;

  /// Returns whether the header and the frames are as they were written. Readers need neither.
  [[nodiscard]] Result<bool> has_sound_framing() const;

private:
  Pack(std::unique_ptr<const Source> source, Index index, bool recovered)
      : m_source(std::move(source)), m_index(std::move(index)), m_recovered(recovered) {}

  std::unique_ptr<const Source> m_source;
  Index m_index;
  bool m_recovered;
};

} // namespace jitstash
