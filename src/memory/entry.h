#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace jitstash::memory {

class Store;

/// Each entry is in two sets of queues, since either limit can be the one that binds.
enum class Scope : std::uint8_t { store, budget };

/// Holds what the budget knows of a cached item. A front end derives from it to add the key and
/// value.
struct Entry {
  struct Links {
    Entry* older = nullptr;
    Entry* newer = nullptr;
  };
  static constexpr std::uint8_t k_most_uses = 3;

  Entry* next = nullptr;  ///< This links its bucket, or the released entries.
  std::uint64_t hash = 0; ///< Store::mix() gives it.
  std::atomic<std::uint8_t> uses = 0;
  bool in_main = false; ///< If false, it is in the small queue.
  std::uint64_t size = 0;
  Store* store = nullptr;
  std::array<Links, 2> links;

  Links& links_in(Scope scope) { return links[static_cast<std::size_t>(scope)]; }

  /// Records a hit. Readers may call it at once; a lost count does no harm. A hot entry is not
  /// written to, so that its cache line stays shared.
  void touch() {
    const std::uint8_t before = uses.load(std::memory_order_relaxed);
    if (before < k_most_uses) uses.store(before + 1, std::memory_order_relaxed);
  }
};

/// Collects entries that have left their store. The caller frees them once it holds no lock,
/// because freeing a value can run code that comes back to the cache.
class Released {
public:
  void add(Entry& entry) {
    entry.next = m_first;
    m_first = &entry;
    m_bytes += entry.size;
  }

  /// Returns null if there is none left.
  Entry* take() {
    Entry* entry = m_first;
    if (entry != nullptr) m_first = entry->next;
    return entry;
  }

  /// Returns the size of all entries that were ever added.
  [[nodiscard]] std::uint64_t bytes() const { return m_bytes; }

private:
  Entry* m_first = nullptr;
  std::uint64_t m_bytes = 0;
};

} // namespace jitstash::memory
