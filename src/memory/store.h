#pragma once

#include "memory/queues.h"
#include "os/memory_counters.h"

#include <vector>

namespace jitstash::memory {

class Budget;

/// Holds one cache's entries in a hash table, within its own limit and the budget.
///
/// It compares no keys, owns no entries and takes no lock. Const methods may run at once. Any other
/// needs the whole budget to itself, since it can evict from every store.
class Store {
public:
  /// Stores of one `name` are counted together in reports.
  Store(Budget& budget, std::uint64_t limit, std::string_view name = {});
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  /// The store must have been closed.
  ~Store() = default;

  /// Spreads a key's hash, which may be a small number, and makes it this store's own.
  [[nodiscard]] std::uint64_t mix(std::uint64_t hash) const {
    hash = (hash + m_salt) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ (hash >> 32U)) * 0xd6e8feb86659fd93U;
    return hash ^ (hash >> 32U);
  }

  /// Returns a chain that holds all entries with this hash, among others.
  [[nodiscard]] Entry* bucket(std::uint64_t hash) const {
    return m_buckets[hash & (m_buckets.size() - 1)];
  }

  /// Adds `entry`, whose hash and size are set, in place of `old`, if that is not null.
  /// One that is too large is released at once with `old`, evicts nothing, and gives false.
  bool insert(Entry& entry, Entry* old, Released& released);
  void remove(Entry& entry, Released& released);
  void clear(Released& released);
  /// Empties the store, and takes its limit out of the counters.
  void close(Released& released);
  void set_limit(std::uint64_t limit, Released& released);

  [[nodiscard]] const Queues& entries() const { return m_queues; }
  [[nodiscard]] std::uint64_t limit() const { return m_limit; }
  [[nodiscard]] std::uint64_t evictions() const { return m_evictions; }
  /// Returns the figures for reports, to which the front end adds hits and misses.
  [[nodiscard]] MemoryUse& use() const { return m_row->use; }
  /// Changes whenever an entry comes or goes.
  [[nodiscard]] std::uint64_t version() const { return m_version; }

  /// Evicts from `queues`, a store's or the budget's, until they hold at most `bytes`.
  static void shrink(Queues& queues, std::uint64_t bytes, Released& released);

private:
  /// Tells whether a new entry may skip the small queue.
  static bool readmits(Queues& queues, const Entry& entry);
  /// Gives the entry another round in the main queue, if it has a hit left.
  static bool reinsert(Entry& entry);
  void enqueue(Entry& entry);
  void dequeue(Entry& entry);
  void fit_buckets();

  Budget& m_budget;
  MemoryCounters::Row* m_row;
  std::uint64_t m_salt;
  std::vector<Entry*> m_buckets; ///< Its size is a power of two.
  std::uint64_t m_limit;
  Queues m_queues{Scope::store};
  std::uint64_t m_evictions = 0;
  std::uint64_t m_version = 0;
};

} // namespace jitstash::memory
