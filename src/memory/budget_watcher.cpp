#include "memory/budget_watcher.h"

#include "util/threads.h"

#include <pthread.h>

#include <memory>

namespace jitstash::memory {

Steward::Steward(Ledger& ledger, std::function<void()> on_change)
    : m_ledger(ledger), m_on_change(std::move(on_change)) {}

Steward::~Steward() {
  while (m_thread.joinable()) {
    stop_if_idle();
    std::this_thread::yield();
  }
}

void Steward::start(std::uint32_t seen) {
  if (m_thread.joinable()) return;
  m_state = State::idle;
  // Without the thread the budget still holds, and this process shrinks when it next stores.
  if (auto thread = start_thread([this, seen] { watch(seen); })) m_thread = std::move(*thread);
}

void Steward::stop_if_idle() {
  State idle = State::idle;
  if (!m_thread.joinable() || !m_state.compare_exchange_strong(idle, State::stopping)) return;
  m_ledger.announce_change();
  m_thread.join();
}

void Steward::forget() { std::construct_at(&m_thread); }

void Steward::watch(std::uint32_t seen) {
  pthread_setname_np(pthread_self(), "jitstash-budget");
  while (true) {
    m_ledger.await_change(seen);
    seen = m_ledger.epoch();
    State idle = State::idle;
    if (!m_state.compare_exchange_strong(idle, State::busy)) return;
    m_on_change();
    m_state = State::idle;
  }
}

} // namespace jitstash::memory
