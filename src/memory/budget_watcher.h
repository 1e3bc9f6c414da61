#pragma once

#include "memory/shared_claims.h"

#include <atomic>
#include <functional>
#include <thread>

namespace jitstash::memory {

/// Runs a thread that sleeps until the claim table changes, so that even an idle process makes room
/// for a new worker. One thread at a time may call the methods.
class BudgetWatcher {
public:
  BudgetWatcher(SharedClaims& claims, std::function<void()> on_change);
  BudgetWatcher(const BudgetWatcher&) = delete;
  BudgetWatcher& operator=(const BudgetWatcher&) = delete;
  ~BudgetWatcher();

  /// Starts the thread unless it runs already. It reports changes after the epoch `seen`.
  void start(std::uint32_t seen);
  /// Ends the thread unless it is in `on_change`, where it may be waiting for the caller.
  void stop_if_idle();
  /// Forgets the thread. Call it in a forked child, which does not have it.
  void forget();

private:
  enum class State : std::uint8_t { idle, busy, stopping };

  void watch(std::uint32_t seen);

  SharedClaims& m_claims;
  std::function<void()> m_on_change;
  std::atomic<State> m_state = State::idle;
  std::thread m_thread;
};

} // namespace jitstash::memory
