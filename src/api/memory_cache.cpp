#include "api/core_abi.h"
#include "memory/budget.h"
#include "memory/setup.h"
#include "memory/sharded_rw_lock.h"
#include "memory/store.h"

#include <jitstash/memory_cache.h>
#include <pthread.h>

#include <cstdlib>
#include <map>
#include <stdexcept>

namespace jitstash {
namespace {

using memory::Released;
using memory::ShardedRwLock;

struct Item : memory::Entry {
  std::string key;
  std::string value;
  std::atomic<std::uint32_t> references = 1;

  void drop_reference() {
    if (--references == 0) delete this;
  }
};

/// This covers the item, malloc's headers for it and its two strings, its buckets and its ghost.
constexpr std::uint64_t k_item_overhead = 256;
static_assert(sizeof(Item) + 96 <= k_item_overhead);

constinit ShardedRwLock g_lock;

struct OpenCache {
  std::weak_ptr<void> cache;
  /// Hits are counted by shard, so they reach the report only at a fork, a close or the exit.
  std::function<void()> report_counts;
};

/// It is never destroyed, since threads and static objects may use caches while the process exits.
struct MemoryState {
  memory::Budget budget GUARDED_BY(g_lock);
  std::map<std::string, OpenCache, std::less<>> caches GUARDED_BY(g_lock);
  memory::SharedClaims::ClaimRow row_of_child GUARDED_BY(g_lock);
};

constinit std::atomic<MemoryState*> g_memory = nullptr;

void free_items(Released& released) {
  while (auto* item = static_cast<Item*>(released.take())) {
    g_lock.convert_pins(item, item->references);
    item->drop_reference();
  }
}

/// Holds the lock for writing. The entries that it releases are freed after it has let go.
class SCOPED_CAPABILITY Change {
public:
  /// If it `shrinks_budget`, the freed memory is for another process, and goes back to the system.
  explicit Change(bool shrinks_budget = false) ACQUIRE(g_lock) : m_shrinks_budget(shrinks_budget) {
    g_lock.lock();
  }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() RELEASE() {
    g_lock.unlock();
    free_items(released);
    if (m_shrinks_budget) memory::return_freed_memory(released);
  }

  Released released;

private:
  bool m_shrinks_budget;
};

void shrink_budget() {
  Change change(true);
  g_memory.load()->budget.shrink_to_share(change.released);
}

void report_all_counts(const MemoryState& state) REQUIRES(g_lock) {
  for (const auto& [name, open] : state.caches) {
    // One that has expired is about to report by itself.
    if (!open.cache.expired()) open.report_counts();
  }
}

void leave_worker_group() {
  const Change change;
  report_all_counts(*g_memory);
  g_memory.load()->budget.leave();
}

MemoryState& memory_state() {
  if (MemoryState* state = g_memory) return *state;
  const auto limits = memory::Limits::load_or_default();
  const std::string directory = abi::memory_directory();
  const Change change;
  if (g_memory == nullptr) {
    g_memory = new MemoryState{{memory::join_worker_group(limits.bytes), shrink_budget}, {}, {}};
    if (!directory.empty()) g_memory.load()->budget.counters().share(directory + "/native-");
    std::atexit(leave_worker_group);
  }
  return *g_memory;
}

void shrink_before_fork() ACQUIRE(g_lock) {
  g_lock.lock();
  MemoryState* state = g_memory;
  if (state == nullptr) return;
  Released released;
  report_all_counts(*state);
  state->row_of_child = state->budget.before_fork(released);
  free_items(released);
  memory::return_freed_memory(released);
}

void resume_in_parent() RELEASE(g_lock) {
  if (MemoryState* state = g_memory) {
    memory::SharedClaims::hand_over(state->row_of_child);
    state->budget.watch();
  }
  g_lock.unlock();
}

void resume_in_child() RELEASE(g_lock) {
  Released released;
  if (MemoryState* state = g_memory) {
    state->budget.after_fork_in_child(state->row_of_child, released);
  }
  g_lock.unlock_in_child();
  free_items(released);
  memory::return_freed_memory(released);
}

[[maybe_unused]] const int k_fork_handlers =
    pthread_atfork(shrink_before_fork, resume_in_parent, resume_in_child);

} // namespace

struct __attribute__((visibility("hidden"))) MemoryCache::Impl {
  struct alignas(128) Counts {
    std::atomic<std::uint64_t> hits = 0;
    std::atomic<std::uint64_t> misses = 0;
  };

  Impl(std::string_view cache_name, std::uint64_t limit)
      : name(cache_name), store(g_memory.load()->budget, limit, name) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    Change change;
    report_counts();
    store.close(change.released);
    auto& caches = g_memory.load()->caches;
    // Another thread may have opened the name anew.
    const auto found = caches.find(name);
    if (found != caches.end() && found->second.cache.expired()) caches.erase(found);
  }

  /// It needs no lock, since the store's salt never changes.
  [[nodiscard]] std::uint64_t hash(std::string_view key) const
      THREAD_ANNOTATION(no_thread_safety_analysis) {
    return store.mix(std::hash<std::string_view>()(key));
  }

  [[nodiscard]] Item* find(std::string_view key, std::uint64_t key_hash) const
      THREAD_ANNOTATION(requires_shared_capability(g_lock)) {
    for (auto* entry = store.bucket(key_hash); entry != nullptr; entry = entry->next) {
      auto* item = static_cast<Item*>(entry);
      if (item->hash == key_hash && item->key == key) return item;
    }
    return nullptr;
  }

  /// Adds the hits and misses since the last call to the figures for reports.
  void report_counts() REQUIRES(g_lock) {
    MemoryUse now;
    for (const auto& shard : counts) now += {.hits = shard.hits, .misses = shard.misses};
    store.use().hits += now.hits - reported.hits;
    store.use().misses += now.misses - reported.misses;
    reported = now;
  }

  std::string name;
  MemoryUse reported GUARDED_BY(g_lock);
  memory::Store store GUARDED_BY(g_lock);
  std::array<Counts, 16> counts; ///< Each shard of the lock has its own.
};

MemoryCache::Value::~Value() {
  if (m_item != nullptr && (m_pin == nullptr || ShardedRwLock::unpin(*m_pin))) {
    static_cast<Item*>(m_item)->drop_reference();
  }
}

MemoryCache::MemoryCache(std::string_view name, std::uint64_t limit) {
  MemoryState& state = memory_state();
  Change change;
  OpenCache& known = state.caches[std::string(name)];
  m_impl = std::static_pointer_cast<Impl>(known.cache.lock());
  if (m_impl == nullptr) {
    m_impl = std::make_shared<Impl>(name, limit);
    known = {m_impl, [impl = m_impl.get()]()
                         THREAD_ANNOTATION(no_thread_safety_analysis) { impl->report_counts(); }};
  }
  if (limit < m_impl->store.limit()) m_impl->store.set_limit(limit, change.released);
}

MemoryCache::Value MemoryCache::get(std::string_view key) const {
  const std::uint64_t hash = m_impl->hash(key);
  const ShardedRwLock::Reader reader(g_lock);
  Item* item = m_impl->find(key, hash);
  auto& counts = m_impl->counts[reader.shard() % m_impl->counts.size()];
  (item != nullptr ? counts.hits : counts.misses).fetch_add(1, std::memory_order_relaxed);
  Value value;
  if (item != nullptr) {
    item->touch();
    value.m_bytes = &item->value;
    value.m_item = item;
    value.m_pin = reader.pin(item);
    if (value.m_pin == nullptr) ++item->references;
  }
  return value;
}

bool MemoryCache::contains(std::string_view key) const {
  const ShardedRwLock::Reader reader(g_lock);
  return m_impl->find(key, m_impl->hash(key)) != nullptr;
}

bool MemoryCache::put(std::string_view key, std::string value) const {
  auto owned = std::make_unique<Item>();
  owned->key = key;
  owned->value = std::move(value);
  owned->hash = m_impl->hash(key);
  owned->size = k_item_overhead + key.size() + owned->value.capacity();
  Item& item = *owned.release();
  Change change;
  return m_impl->store.insert(item, m_impl->find(key, item.hash), change.released);
}

void MemoryCache::read(std::string_view key,
                       const std::function<void(std::string_view)>& receive) const {
  if (const Value value = get(key)) receive(*value);
}

bool MemoryCache::put_copy(std::string_view key, std::string_view value) const {
  return put(key, std::string(value));
}

bool MemoryCache::erase(std::string_view key) const {
  Change change;
  Item* item = m_impl->find(key, m_impl->hash(key));
  if (item != nullptr) m_impl->store.remove(*item, change.released);
  return item != nullptr;
}

void MemoryCache::clear() const {
  Change change;
  m_impl->store.clear(change.released);
}

void MemoryCache::resize(std::uint64_t limit) const {
  Change change;
  m_impl->store.set_limit(limit, change.released);
}

MemoryCache::Stats MemoryCache::stats() const {
  const ShardedRwLock::Reader reader(g_lock);
  const memory::Store& store = m_impl->store;
  Stats stats{
      0, 0, store.evictions(), store.entries().count(), store.entries().bytes(), store.limit()};
  for (const auto& counts : m_impl->counts) {
    stats.hits += counts.hits;
    stats.misses += counts.misses;
  }
  return stats;
}

void set_memory_limit(std::uint64_t bytes) {
  MemoryState& state = memory_state();
  Change change(true);
  state.budget.set_limit(bytes, change.released);
}

std::uint64_t memory_limit() {
  const MemoryState& state = memory_state();
  const ShardedRwLock::Reader reader(g_lock);
  return state.budget.limit();
}

std::uint64_t memory_usage() {
  const ShardedRwLock::Reader reader(g_lock);
  const MemoryState* state = g_memory;
  return state != nullptr ? state->budget.usage() : 0;
}

} // namespace jitstash
