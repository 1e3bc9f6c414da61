#include "util/digest_set.h"

#include <algorithm>
#include <utility>

namespace jitstash {

std::size_t DigestSet::cell_for(const Digest& id) const {
  const std::size_t mask = m_cells.size() - 1;
  std::size_t cell = id.low & mask;
  while (m_cells[cell] != id && m_cells[cell] != Digest{}) cell = (cell + 1) & mask;
  return cell;
}

void DigestSet::grow() {
  constexpr std::size_t k_fewest_cells = 64;
  std::vector<Digest> cells(std::max(k_fewest_cells, 2 * m_cells.size()));
  m_cells.swap(cells);
  for (const Digest& id : cells) {
    if (id != Digest{}) m_cells[cell_for(id)] = id;
  }
}

bool DigestSet::insert(const Digest& id) {
  if (contains(id)) return false;
  if (id == Digest{}) {
    m_has_zero = true;
  } else {
    if (2 * m_size >= m_cells.size()) grow();
    m_cells[cell_for(id)] = id;
  }
  ++m_size;
  return true;
}

bool DigestSet::contains(const Digest& id) const {
  if (id == Digest{}) return m_has_zero;
  return !m_cells.empty() && m_cells[cell_for(id)] == id;
}

} // namespace jitstash
