#include "memory/budget.h"

#include "memory/store.h"
#include "util/bytes.h"

#include <malloc.h>

#include <algorithm>

namespace jitstash::memory {
namespace {

/// Others make room within a millisecond, unless they are stopped or cannot get their lock.
constexpr auto k_patience = std::chrono::milliseconds(250);
constexpr auto k_poll_interval = std::chrono::microseconds(200);

} // namespace

Budget::Budget(Ledger ledger, std::function<void()> on_change)
    : m_ledger(std::move(ledger)), m_steward(m_ledger, std::move(on_change)) {
  Released none;
  settle(none);
}

template <class Done> void Budget::wait_for_others(Released& released, const Done& done) {
  if (done() || m_gave_up_in == m_epoch || !m_ledger.has_seat()) return;
  const auto deadline = std::chrono::steady_clock::now() + k_patience;
  while (std::chrono::steady_clock::now() < deadline) {
    m_ledger.reap();
    settle(released); // Others may be waiting for us.
    if (done()) return;
    std::this_thread::sleep_for(k_poll_interval);
  }
  m_gave_up_in = m_epoch;
}

void Budget::set_limit(std::uint64_t bytes, Released& released) {
  m_ledger.reap();
  m_ledger.set_limit(bytes);
  settle(released);
  wait_for_others(released, [&] { return !m_ledger.is_overdrawn(); });
}

__attribute__((noinline)) void Budget::settle(Released& released) {
  m_epoch = m_ledger.epoch();
  const std::uint32_t members = m_ledger.members();
  m_has_company = members > 1;
  m_share = m_ledger.limit() / members;
  Store::shrink(m_queues, m_share, released);
  m_claim = m_ledger.claim(std::min(m_claim, m_share));
}

bool Budget::make_way(std::uint64_t size, Released& released) {
  // Looking for the dead costs a system call for each member, so it is paid for in bytes stored.
  m_stored_since_reap += size;
  if (m_has_company && m_stored_since_reap >= std::min(m_share / 16, k_mib)) {
    m_stored_since_reap = 0;
    m_ledger.reap();
  }
  if (m_ledger.epoch() != m_epoch) settle(released);
  if (size > m_share) return false;
  if (m_claim < std::min(m_share, usage() + size)) raise_claim(size, released);
  return size <= m_claim;
}

__attribute__((noinline)) void Budget::raise_claim(std::uint64_t extra, Released& released) {
  wait_for_others(released, [&] {
    const std::uint64_t needed = std::min(m_share, usage() + extra);
    // Twice that makes claims rare, and still leaves a newcomer its share while we use little.
    m_claim = m_ledger.claim(std::max(m_claim, std::min(m_share, 2 * needed)));
    return m_claim >= needed;
  });
  watch();
}

void Budget::watch() {
  if (m_may_watch && m_claim > 0) m_steward.start(m_epoch);
}

Ledger::Seat Budget::before_fork(Released& released) {
  m_steward.stop_if_idle(); // A program with no threads of its own forks with none.
  const Ledger::Seat seat = m_ledger.book();
  settle(released);
  return seat;
}

void Budget::after_fork_in_child(std::optional<Ledger::Seat> booked, Released& released) {
  m_steward.forget();
  const Ledger::Seat seat = booked ? *booked : m_ledger.book();
  m_ledger.take_over(seat);
  m_claim = 0;
  m_gave_up_in.reset();
  settle(released);
  raise_claim(0, released);
  Store::shrink(m_queues, m_claim, released);
}

void Budget::stop_watching() {
  m_may_watch = false;
  m_steward.stop_if_idle();
}

void return_freed_memory([[maybe_unused]] const Released& freed) {
#ifdef __GLIBC__
  if (freed.bytes() >= k_mib) malloc_trim(0);
#endif
}

} // namespace jitstash::memory
