#pragma once

#include "util/time.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace jitstash::memory {

/// A lock in shared memory, whose holder may be killed or stopped. All zeros is a valid one.
class RobustLock {
public:
  enum class Outcome : std::uint8_t {
    acquired,
    holder_died, ///< The caller has the lock, and must repair what it guards.
    timed_out,
  };

  /// A holder that has let one wait time out is not waited for again, by anyone.
  Outcome acquire(Duration longest_wait);
  void release();

private:
  pthread_mutex_t* mutex();

  /// A process can die while it initialises a mutex. So each that finds none initialises a spare
  /// one, and the first to finish has made the one that counts.
  std::array<pthread_mutex_t, 64> m_mutexes;
  std::atomic<std::uint32_t> m_spares_taken;
  std::atomic<std::uint32_t> m_chosen_plus_one;
  std::atomic<bool> m_holder_is_stuck;
};

} // namespace jitstash::memory
