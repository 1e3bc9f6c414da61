#include "memory/budget.h"

#include "memory/store.h"
#include "util/bytes.h"

#include <malloc.h>

#include <algorithm>

namespace jitstash::memory {
namespace {

/// Others make room within a millisecond, unless they are stopped or cannot get their lock.
constexpr auto k_longest_wait = std::chrono::milliseconds(250);
constexpr auto k_poll_interval = std::chrono::microseconds(200);

} // namespace

Budget::Budget(SharedClaims claims, std::function<void()> on_change)
    : m_claims(std::move(claims)), m_watcher(m_claims, std::move(on_change)) {
  Released none;
  shrink_to_share(none);
}

template <class Done> void Budget::wait_for_others(Released& released, const Done& done) {
  if (done() || m_gave_up_in == m_epoch || !m_claims.has_row()) return;
  const auto deadline = std::chrono::steady_clock::now() + k_longest_wait;
  while (std::chrono::steady_clock::now() < deadline) {
    m_claims.reap();
    shrink_to_share(released); // Others may be waiting for this process.
    if (done()) return;
    std::this_thread::sleep_for(k_poll_interval);
  }
  m_gave_up_in = m_epoch;
}

void Budget::set_limit(std::uint64_t bytes, Released& released) {
  m_claims.reap();
  m_claims.set_limit(bytes);
  shrink_to_share(released);
  wait_for_others(released, [&] { return !m_claims.exceeds_limit(); });
}

__attribute__((noinline)) void Budget::shrink_to_share(Released& released) {
  m_epoch = m_claims.epoch();
  const std::uint32_t members = m_claims.members();
  const std::uint64_t reserved = m_claims.reserved_for_chunks();
  m_share = (std::max(m_claims.limit(), reserved) - reserved) / members;
  Store::shrink(m_queues, m_share, released);
  m_has_other_members = members > 1 || reserved > 0;
  m_claim = m_claims.claim(std::min(m_claim, m_share));
  if (reserved > 0) lower_claim();
  m_chunks.shrink(std::max(reserved, m_claims.room_for_chunks()));
  m_use->limit = m_claims.limit();
  tell_others_of_usage();
}

void Budget::lower_claim() { m_claim = m_claims.claim(std::min(m_claim, 2 * usage())); }

std::uint64_t Budget::usage_with_chunks() {
  const std::uint64_t chunks = m_chunks.charged();
  if (chunks == 0) return usage();
  m_claims.reap();
  return usage() + (chunks / m_claims.members());
}

void Budget::make_room_for_chunk(std::uint64_t size, Released& released) {
  const std::uint64_t needed = m_claims.held_by_chunks() + ChunkTable::cost_of(size);
  m_claims.reserve_for_chunks(needed);
  catch_up(size, released);
  lower_claim();
  wait_for_others(released, [&] {
    return m_claims.room_for_chunks() >= std::min(needed, m_claims.reserved_for_chunks());
  });
}

void Budget::note_fewer_chunks() {
  if (m_claims.held_by_chunks() < m_claims.reserved_for_chunks() / 8)
    m_claims.reserve_for_chunks(m_claims.held_by_chunks());
  tell_others_of_usage();
}

void Budget::note_usage() {
  const std::uint64_t now = usage();
  m_use->peak = std::max(m_use->peak, now);
  // The others' peak is exact to this part of a share, which keeps writes to the table rare.
  constexpr std::uint64_t k_peak_precision = 128;
  if (m_has_other_members &&
      std::max(now, m_told_usage) - std::min(now, m_told_usage) > m_share / k_peak_precision) {
    tell_others_of_usage();
  }
}

__attribute__((noinline)) void Budget::tell_others_of_usage() {
  m_told_usage = usage();
  m_use->peak = std::max(m_use->peak, m_claims.note_held(m_told_usage));
}

void Budget::leave() {
  m_counters.save();
  m_claims.leave();
}

void Budget::catch_up(std::uint64_t bytes_to_store, Released& released) {
  // Finding members that have ended costs a system call each, so it is done every so many bytes.
  m_stored_since_reap += bytes_to_store;
  if (m_has_other_members && m_stored_since_reap >= std::min(m_share / 16, k_mib)) {
    m_stored_since_reap = 0;
    m_claims.reap();
  }
  if (m_claims.epoch() != m_epoch) shrink_to_share(released);
}

bool Budget::make_room(std::uint64_t size, Released& released) {
  catch_up(size, released);
  if (size > m_share) return false;
  if (m_claim < std::min(m_share, usage() + size)) raise_claim(size, released);
  return size <= m_claim;
}

__attribute__((noinline)) void Budget::raise_claim(std::uint64_t extra, Released& released) {
  wait_for_others(released, [&] {
    const std::uint64_t needed = std::min(m_share, usage() + extra);
    if (const std::uint64_t room = m_claims.room_for_chunks(); m_claim < needed) {
      m_chunks.shrink(
          std::max(m_claims.reserved_for_chunks(), room - std::min(room, needed - m_claim)));
    }
    // Twice that makes claims rare, and still leaves a new member its share while use is low.
    m_claim = m_claims.claim(std::max(m_claim, std::min(m_share, 2 * needed)));
    return m_claim >= needed;
  });
  watch();
}

void Budget::watch() {
  if (m_may_watch && m_claim > 0) m_watcher.start(m_epoch);
}

SharedClaims::ClaimRow Budget::before_fork(Released& released) {
  m_watcher.stop_if_idle(); // A program with no threads of its own forks with none.
  const SharedClaims::ClaimRow row = m_claims.reserve_row();
  shrink_to_share(released);
  return row;
}

void Budget::after_fork_in_child(std::optional<SharedClaims::ClaimRow> reserved,
                                 Released& released) {
  m_watcher.forget();
  m_counters.restart_in_child();
  const SharedClaims::ClaimRow row = reserved ? *reserved : m_claims.reserve_row();
  m_claims.take_over(row);
  m_claim = 0;
  m_gave_up_in.reset();
  shrink_to_share(released);
  raise_claim(0, released);
  Store::shrink(m_queues, m_claim, released);
}

void Budget::stop_watching() {
  m_may_watch = false;
  m_watcher.stop_if_idle();
}

void return_freed_memory([[maybe_unused]] const Released& freed) {
#ifdef __GLIBC__
  if (freed.bytes() >= k_mib) malloc_trim(0);
#endif
}

} // namespace jitstash::memory
