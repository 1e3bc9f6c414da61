#include "memory/budget_watcher.h"

#include "util/threads.h"

#include <pthread.h>

#include <memory>

namespace jitstash::memory {

BudgetWatcher::BudgetWatcher(SharedClaims& claims, std::function<void()> on_change)
    : m_claims(claims), m_on_change(std::move(on_change)) {}

BudgetWatcher::~BudgetWatcher() {
  while (m_thread.joinable()) {
    stop_if_idle();
    std::this_thread::yield();
  }
}

void BudgetWatcher::start(std::uint32_t seen) {
  if (m_thread.joinable()) return;
  m_state = State::idle;
  // Without the thread the budget still holds, and this process shrinks when it next stores.
  if (auto thread = start_thread([this, seen] { watch(seen); })) m_thread = std::move(*thread);
}

void BudgetWatcher::stop_if_idle() {
  State idle = State::idle;
  if (!m_thread.joinable() || !m_state.compare_exchange_strong(idle, State::stopping)) return;
  m_claims.announce_change();
  m_thread.join();
}

void BudgetWatcher::forget() { std::construct_at(&m_thread); }

void BudgetWatcher::watch(std::uint32_t seen) {
  pthread_setname_np(pthread_self(), "jitstash-budget");
  while (true) {
    m_claims.await_change(seen);
    if (m_claims.epoch() == seen && m_state == State::idle) continue;
    seen = m_claims.epoch();
    State idle = State::idle;
    if (!m_state.compare_exchange_strong(idle, State::busy)) return;
    m_on_change();
    m_state = State::idle;
  }
}

} // namespace jitstash::memory
