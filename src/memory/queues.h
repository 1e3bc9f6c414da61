#pragma once

#include "memory/entry.h"

#include <vector>

namespace jitstash::memory {

/// Keeps the order of eviction, after S3-FIFO (Yang et al., SOSP 2023).
///
/// A new entry goes into the small queue, which gets a tenth of the bytes. If it is hit there, it
/// moves to the main queue, where it stays one more round for each hit. If not, it is evicted and
/// its hash is kept, as what the paper calls a ghost. Should it come back soon, that admits it to
/// the main queue, but only in place of an entry that has no hits left. So neither a scan nor a
/// loop flushes what is in use.
class Queues {
public:
  explicit Queues(Scope scope) : m_scope(scope) {}

  /// Appends the entry to the queue that `entry.in_main` names.
  void add(Entry& entry);
  void remove(Entry& entry);

  /// Returns the entry that is to be evicted or reinserted next. There must be one.
  [[nodiscard]] Entry& candidate() const;
  /// Returns the entry that `size` more bytes in the main queue would push out, or else null.
  [[nodiscard]] Entry* displaced_by(std::uint64_t size) const;

  void add_ghost(std::uint64_t hash);
  /// Returns whether there was one. Ghosts overwrite each other, which is how they age.
  bool take_ghost(std::uint64_t hash);

  [[nodiscard]] std::uint64_t bytes() const { return m_small.bytes + m_main.bytes; }
  [[nodiscard]] std::size_t count() const { return m_count; }

  /// Stops at the first entry for which `visit` returns true, and returns whether there was one.
  template <class Visit> bool any_of(const Visit& visit) const {
    for (Entry* entry : {m_main.oldest, m_small.oldest}) {
      for (; entry != nullptr; entry = entry->links_in(m_scope).newer) {
        if (visit(*entry)) return true;
      }
    }
    return false;
  }

private:
  struct Queue {
    Entry* oldest = nullptr;
    Entry* newest = nullptr;
    std::uint64_t bytes = 0;
  };

  std::uint32_t& ghost_place(std::uint64_t hash);

  Scope m_scope;
  Queue m_small;
  Queue m_main;
  std::size_t m_count = 0;
  std::vector<std::uint32_t> m_ghosts; ///< Its size is 0 or a power of two.
};

} // namespace jitstash::memory
