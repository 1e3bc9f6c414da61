#include "memory/store.h"

#include "memory/budget.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace jitstash::memory {
namespace {

/// In a small table, a lookup's time goes into mispredicted steps along a chain, so keep it sparse.
/// In a large one it goes into cache misses, and the buckets' own memory begins to count.
std::size_t buckets_for(std::size_t entries) {
  return std::max(entries, std::clamp<std::size_t>(8 * entries, 8, 8192));
}

} // namespace

Store::Store(Budget& budget, std::uint64_t limit, std::string_view name)
    : m_budget(budget), m_row(&budget.m_counters.row(name)),
      m_salt(++budget.m_stores * 0xa0761d6478bd642fU), m_buckets(buckets_for(0)), m_limit(limit) {
  m_row->change_limit(0, limit);
}

// Every set runs this, so all that it calls is inlined.
__attribute__((flatten)) bool Store::insert(Entry& entry, Entry* old, Released& released) {
  if (old != nullptr) {
    entry.in_main = old->in_main;
    entry.uses.store(old->uses.load(std::memory_order_relaxed), std::memory_order_relaxed);
    remove(*old, released);
  } else {
    entry.in_main = readmits(m_queues, entry) || readmits(m_budget.m_queues, entry);
  }
  if (entry.size > m_limit || !m_budget.make_room(entry.size, released)) {
    m_row->use.too_large += m_limit > 0 ? 1 : 0;
    released.add(entry);
    return false;
  }
  shrink(m_queues, m_limit - entry.size, released);
  shrink(m_budget.m_queues, m_budget.m_claim - entry.size, released);

  entry.store = this;
  Entry*& first = m_buckets[entry.hash & (m_buckets.size() - 1)];
  entry.next = std::exchange(first, &entry);
  enqueue(entry);
  m_row->bytes += entry.size;
  m_row->use.peak = std::max(m_row->use.peak, m_row->bytes);
  m_budget.note_usage();
  ++m_version;
  if (buckets_for(m_queues.count()) > m_buckets.size()) fit_buckets();
  return true;
}

void Store::remove(Entry& entry, Released& released) {
  Entry** link = &m_buckets[entry.hash & (m_buckets.size() - 1)];
  while (*link != &entry) link = &(*link)->next;
  *link = entry.next;
  dequeue(entry);
  m_row->bytes -= entry.size;
  released.add(entry);
  ++m_version;
  if (buckets_for(m_queues.count()) < m_buckets.size() / 4) fit_buckets();
}

void Store::clear(Released& released) {
  while (m_queues.count() > 0) remove(m_queues.candidate(), released);
  m_budget.note_usage();
}

void Store::close(Released& released) {
  clear(released);
  set_limit(0, released);
}

void Store::set_limit(std::uint64_t limit, Released& released) {
  m_row->change_limit(std::exchange(m_limit, limit), limit);
  shrink(m_queues, limit, released);
  m_budget.note_usage();
}

void Store::shrink(Queues& queues, std::uint64_t bytes, Released& released) {
  while (queues.bytes() > bytes) {
    Entry& entry = queues.candidate();
    if (reinsert(entry)) continue;
    if (!entry.in_main) queues.add_ghost(entry.hash);
    ++entry.store->m_evictions;
    ++entry.store->m_row->use.evictions;
    entry.store->remove(entry, released);
  }
}

bool Store::readmits(Queues& queues, const Entry& entry) {
  if (!queues.take_ghost(entry.hash)) return false;
  // In a loop over more than fits, every miss has a ghost. If each displaced an entry that is in
  // use, the loop would evict what it is about to need.
  Entry* displaced = queues.displaced_by(entry.size);
  if (displaced == nullptr || !reinsert(*displaced)) return true;
  displaced->uses.store(0, std::memory_order_relaxed); // Unless it is hit again, it goes next time.
  return false;
}

bool Store::reinsert(Entry& entry) {
  const std::uint8_t uses = entry.uses.load(std::memory_order_relaxed);
  if (uses == 0) return false;
  entry.store->dequeue(entry);
  entry.uses.store(entry.in_main ? uses - 1 : 0, std::memory_order_relaxed);
  entry.in_main = true;
  entry.store->enqueue(entry);
  return true;
}

void Store::enqueue(Entry& entry) {
  m_queues.add(entry);
  m_budget.m_queues.add(entry);
}

void Store::dequeue(Entry& entry) {
  m_queues.remove(entry);
  m_budget.m_queues.remove(entry);
}

__attribute__((noinline)) void Store::fit_buckets() {
  try {
    m_buckets = std::vector<Entry*>(std::bit_ceil(buckets_for(m_queues.count())));
  } catch (const std::bad_alloc&) {
    return; // Longer chains are slower, but right.
  }
  m_queues.any_of([&](Entry& entry) {
    entry.next = std::exchange(m_buckets[entry.hash & (m_buckets.size() - 1)], &entry);
    return false;
  });
}

} // namespace jitstash::memory
