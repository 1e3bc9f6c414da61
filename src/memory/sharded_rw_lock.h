#pragma once

#include "util/mutex.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

namespace jitstash::memory {

/// A lock for many readers and one writer, under which readers write to no cache line that they
/// share: each thread has a shard. With std::shared_mutex and std::shared_ptr, more threads get
/// fewer hits in all; bench/memory_threads.cpp compares the two.
///
/// A reader keeps a value alive by writing its address into a pin of its shard, as with a hazard
/// pointer. Only when the object is about to be freed does the writer turn each pin into a
/// reference.
class CAPABILITY("mutex") ShardedRwLock {
public:
  using Pin = std::atomic<std::uintptr_t>;

  /// Holds shared access for as long as it lives. A thread may not nest it.
  class SCOPED_CAPABILITY Reader {
  public:
    explicit Reader(ShardedRwLock& rw_lock) THREAD_ANNOTATION(acquire_shared_capability(rw_lock));
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() RELEASE();

    /// Returns a small number that threads that run at once rarely have in common.
    [[nodiscard]] std::size_t shard() const { return m_shard; }
    /// Returns null if the shard has no pin left; the caller then takes a reference.
    [[nodiscard]] Pin* pin(const void* object) const;

  private:
    ShardedRwLock& m_lock;
    std::size_t m_shard;
  };

  // The analysis cannot follow how these build the lock out of a mutex and counters.
  void lock() ACQUIRE() THREAD_ANNOTATION(no_thread_safety_analysis);
  void unlock() RELEASE() THREAD_ANNOTATION(no_thread_safety_analysis);
  /// A child that was forked under the lock calls this in place of unlock().
  void unlock_in_child() RELEASE() THREAD_ANNOTATION(no_thread_safety_analysis);

  /// Returns true if the pin has become a reference, which the caller must drop. Any thread may
  /// call.
  static bool unpin(Pin& pin);
  /// Adds a reference for each pin on `object`, which readers can no longer find, and to which the
  /// caller holds one. It needs no lock.
  void convert_pins(const void* object, std::atomic<std::uint32_t>& references);

private:
  static constexpr std::size_t k_shards = 64;

  /// A shard takes two cache lines, since processors fetch them in pairs.
  struct alignas(128) Shard {
    std::atomic<std::uint32_t> readers = 0;
    std::array<Pin, 7> pins{};
  };

  static std::size_t shards_in_use();

  std::array<Shard, k_shards> m_shards{};
  std::atomic<bool> m_closed = false;
  std::mutex m_writer;
};

} // namespace jitstash::memory
