#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

namespace jitstash::memory {

/// A lock for many readers and one writer, under which readers write to no cache line that they
/// share: each thread has a lane. That goes for keeping a value alive too, which a reference count
/// could not do. A reader pins the object in its lane, and only when the object is about to be
/// freed does the writer turn each pin into a reference.
class ShardedRwLock {
public:
  using Pin = std::atomic<std::uintptr_t>;

  /// Shared access, for as long as it lives. A thread may not nest it.
  class Reader {
  public:
    explicit Reader(ShardedRwLock& rw_lock);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    /// A small number that threads that run at once rarely have in common.
    [[nodiscard]] std::size_t lane() const { return m_lane; }
    /// Null if the lane has no pin left; the caller then takes a reference.
    [[nodiscard]] Pin* pin(const void* object) const;

  private:
    ShardedRwLock& m_lock;
    std::size_t m_lane;
  };

  void lock();
  void unlock();
  /// For a child that was forked under the lock, in place of unlock().
  void unlock_in_child();

  /// From any thread. True if the pin has become a reference, which the caller must drop.
  static bool unpin(Pin& pin);
  /// Adds a reference for each pin on `object`, which readers can no longer find, and to which the
  /// caller holds one. It needs no lock.
  void convert_pins(const void* object, std::atomic<std::uint32_t>& references);

private:
  static constexpr std::size_t k_lanes = 64;

  /// Two cache lines, since processors fetch them in pairs.
  struct alignas(128) Lane {
    std::atomic<std::uint32_t> readers = 0;
    std::array<Pin, 7> pins{};
  };

  static std::size_t lanes_in_use();

  std::array<Lane, k_lanes> m_lanes{};
  std::atomic<bool> m_closed = false;
  std::mutex m_writer;
};

} // namespace jitstash::memory
