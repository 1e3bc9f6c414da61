#pragma once

#include "pack/index.h"
#include "pack/record.h"

#include <functional>

namespace jitstash {

/// The verified record in `slot`. Fails with `damaged`, or with `missing` if another node
/// deleted the file.
Result<Record> read_record(const File& pack, const Slot& slot);

/// An immutable file of entries. Any number of threads may call its const methods.
class Pack {
public:
  /// Reads the index and no entry. If the index is damaged, it scans the file for what is left.
  /// Fails with `newer` for another version of the format.
  static Result<Pack> open(File file);

  [[nodiscard]] const File& file() const { return m_file; }
  [[nodiscard]] const Index& index() const { return m_index; }
  /// Whether the index had to be rebuilt.
  [[nodiscard]] bool recovered() const { return m_recovered; }

  /// Calls `visit` for each undamaged record, in file order. True if nothing was damaged.
  Result<bool> for_each(const std::function<void(const Slot&, const Record&)>& visit) const;

private:
  Pack(File file, Index index, bool recovered)
      : m_file(std::move(file)), m_index(std::move(index)), m_recovered(recovered) {}

  File m_file;
  Index m_index;
  bool m_recovered;
};

} // namespace jitstash
