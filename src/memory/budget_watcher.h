#pragma once

#include "memory/shared_claims.h"

#include <atomic>
#include <functional>
#include <thread>

namespace jitstash::memory {

/// A thread that sleeps until the claim table changes, so that even an idle process makes room for
/// a new worker. One thread at a time may call the methods.
class BudgetWatcher {
public:
  BudgetWatcher(SharedClaims& claims, std::function<void()> on_change);
  BudgetWatcher(const BudgetWatcher&) = delete;
  BudgetWatcher& operator=(const BudgetWatcher&) = delete;
  ~BudgetWatcher();

  /// Unless it runs already. Changes after the epoch `seen` are reported.
  void start(std::uint32_t seen);
  /// Ends the thread unless it is in `on_change`, where it may be waiting for the caller.
  void stop_if_idle();
  /// In a forked child, which has no such thread.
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
