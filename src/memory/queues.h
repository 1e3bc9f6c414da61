#pragma once

#include "memory/entry.h"

#include <vector>

namespace jitstash::memory {

/// The order of eviction, after S3-FIFO (Yang et al., SOSP 2023).
///
/// A new entry is on trial in a queue that gets a tenth of the bytes. If it is hit there, it moves
/// to the main queue, where each hit buys it another round. If not, it leaves a ghost. Should it
/// come back soon, that admits it to the main queue, but only in place of an entry that has no hits
/// left. So neither a scan nor a loop flushes what is in use.
class Queues {
public:
  explicit Queues(Scope scope) : m_scope(scope) {}

  /// As the newest of the queue that `entry.proven` names.
  void add(Entry& entry);
  void remove(Entry& entry);

  /// The entry whose turn it is to be evicted or spared. There must be one.
  [[nodiscard]] Entry& candidate() const;
  /// The entry that `size` more bytes in the main queue would push out. Null if there is room.
  [[nodiscard]] Entry* displaced_by(std::uint64_t size) const;

  void leave_ghost(std::uint64_t hash);
  /// Whether there was one. Ghosts overwrite each other, which is how they age.
  bool take_ghost(std::uint64_t hash);

  [[nodiscard]] std::uint64_t bytes() const { return m_trial.bytes + m_main.bytes; }
  [[nodiscard]] std::size_t count() const { return m_count; }

  /// Stops at the first entry for which `visit` returns true, and returns whether there was one.
  template <class Visit> bool any_of(const Visit& visit) const {
    for (Entry* entry : {m_main.oldest, m_trial.oldest}) {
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
  Queue m_trial;
  Queue m_main;
  std::size_t m_count = 0;
  std::vector<std::uint32_t> m_ghosts; ///< Empty, or a power of two of fingerprints.
};

} // namespace jitstash::memory
