#include "memory/robust_lock.h"

#include <cerrno>
#include <ctime>

namespace jitstash::memory {

pthread_mutex_t* RobustLock::mutex() {
  if (m_chosen_plus_one == 0) {
    const std::uint32_t spare = m_spares_taken++;
    if (spare >= m_mutexes.size()) return nullptr;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    const bool is_ready = pthread_mutex_init(&m_mutexes[spare], &attributes) == 0;
    pthread_mutexattr_destroy(&attributes);
    if (!is_ready) return nullptr;
    std::uint32_t none = 0;
    m_chosen_plus_one.compare_exchange_strong(none, spare + 1);
  }
  return &m_mutexes[m_chosen_plus_one - 1];
}

RobustLock::Outcome RobustLock::acquire(Duration longest_wait) {
  pthread_mutex_t* const chosen = mutex();
  if (chosen == nullptr) return Outcome::timed_out;
  int code = pthread_mutex_trylock(chosen);
  if (code == EBUSY && !m_holder_is_stuck) {
    const auto end = std::chrono::system_clock::now().time_since_epoch() + longest_wait;
    const auto seconds = std::chrono::floor<std::chrono::seconds>(end);
    const timespec deadline{seconds.count(), Duration(end - seconds).count()};
    code = pthread_mutex_timedlock(chosen, &deadline);
    if (code == ETIMEDOUT) m_holder_is_stuck = true;
  }
  if (code != 0 && code != EOWNERDEAD) return Outcome::timed_out;
  m_holder_is_stuck = false;
  if (code == 0) return Outcome::acquired;
  // Should this process die during the repair, the next one is told the same.
  pthread_mutex_consistent(chosen);
  return Outcome::holder_died;
}

void RobustLock::release() { pthread_mutex_unlock(mutex()); }

} // namespace jitstash::memory
