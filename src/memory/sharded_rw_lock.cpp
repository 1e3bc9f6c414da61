#include "memory/sharded_rw_lock.h"

#include <algorithm>
#include <thread>

namespace jitstash::memory {
namespace {

constexpr std::uintptr_t k_converted = 1; // The lowest bit of an object's address is free.

constinit std::atomic<std::size_t> g_reader_threads = 0;

std::size_t number_of_thread() {
  constinit thread_local std::size_t number_plus_one = 0;
  if (number_plus_one == 0) number_plus_one = ++g_reader_threads;
  return number_plus_one - 1;
}

} // namespace

ShardedRwLock::Reader::Reader(ShardedRwLock& rw_lock)
    : m_lock(rw_lock), m_shard(number_of_thread() % k_shards) {
  auto& readers = rw_lock.m_shards[m_shard].readers;
  ++readers;
  if (!rw_lock.m_closed) return;
  --readers;
  const std::scoped_lock after_the_writer(rw_lock.m_writer);
  ++readers;
}

ShardedRwLock::Reader::~Reader() {
  m_lock.m_shards[m_shard].readers.fetch_sub(1, std::memory_order_release);
}

ShardedRwLock::Pin* ShardedRwLock::Reader::pin(const void* object) const {
  for (Pin& pin : m_lock.m_shards[m_shard].pins) {
    std::uintptr_t free = 0;
    if (pin.load(std::memory_order_relaxed) == free &&
        pin.compare_exchange_strong(free, reinterpret_cast<std::uintptr_t>(object))) {
      return &pin;
    }
  }
  return nullptr;
}

void ShardedRwLock::lock() {
  m_writer.lock();
  m_closed = true;
  for (std::size_t i = 0; i < shards_in_use(); ++i) {
    while (m_shards[i].readers != 0) std::this_thread::yield();
  }
}

void ShardedRwLock::unlock() {
  m_closed.store(false, std::memory_order_release);
  m_writer.unlock();
}

void ShardedRwLock::unlock_in_child() {
  // A thread that had just found the lock taken is not there to lower its count.
  for (Shard& shard : m_shards) shard.readers = 0;
  unlock();
}

bool ShardedRwLock::unpin(Pin& pin) { return (pin.exchange(0) & k_converted) != 0; }

void ShardedRwLock::convert_pins(const void* object, std::atomic<std::uint32_t>& references) {
  const auto address = reinterpret_cast<std::uintptr_t>(object);
  for (std::size_t i = 0; i < shards_in_use(); ++i) {
    for (Pin& pin : m_shards[i].pins) {
      std::uintptr_t seen = pin;
      if (seen != address) continue;
      ++references; // This comes first, since the holder may drop it once it sees the mark.
      if (!pin.compare_exchange_strong(seen, address | k_converted)) --references;
    }
  }
}

std::size_t ShardedRwLock::shards_in_use() { return std::min(g_reader_threads.load(), k_shards); }

} // namespace jitstash::memory
