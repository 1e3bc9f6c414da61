#pragma once

#include "util/hash.h"
#include "util/streams.h"

#include <string>
#include <vector>

namespace jitstash {

/// Says where a record lies in its pack.
struct Slot {
  Digest id;
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t rank = 0;

  bool operator==(const Slot&) const = default;
};

/// An Index is the sorted table that ends a pack. The node directory also keeps it as a file of its
/// own.
class Index {
public:
  Index() = default;
  /// Of several slots with one id, the lowest rank stays.
  explicit Index(std::vector<Slot> slots);

  /// Reads the index at the end of `file`. Fails with `damaged` if there is no valid one.
  static Result<Index> read(const Source& file);

  /// Returns the table and the footer.
  [[nodiscard]] std::string encode() const;

  [[nodiscard]] const Slot* find(const Digest& id) const;
  [[nodiscard]] const std::vector<Slot>& slots() const { return m_slots; }
  /// Returns the slots in the order in which reading them is sequential.
  [[nodiscard]] std::vector<Slot> in_file_order() const;

private:
  std::vector<Slot> m_slots;
};

} // namespace jitstash
