#pragma once

#include "util/hash.h"

#include <vector>

namespace jitstash {

/// Holds digests in one array. Unlike in a std::set, an operation costs the same whether there are
/// a thousand or a million.
class DigestSet {
public:
  /// Returns whether the digest is new.
  bool insert(const Digest& id);
  [[nodiscard]] bool contains(const Digest& id) const;
  [[nodiscard]] std::size_t size() const { return m_size; }

private:
  /// Returns the cell that holds the digest, or else the free one where it belongs.
  [[nodiscard]] std::size_t cell_for(const Digest& id) const;
  void grow();

  /// The number of cells is a power of two, and the zero digest marks a free one.
  std::vector<Digest> m_cells;
  bool m_has_zero = false;
  std::size_t m_size = 0;
};

} // namespace jitstash
