#include "memory/shared_claims.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>

namespace jitstash::memory {

/// All zeros is an empty table.
struct SharedClaims::Table {
  struct Row {
    std::atomic<std::uint64_t> claim;
    std::atomic<std::uint64_t> held;
    std::atomic<bool> taken;
  };

  std::atomic<std::uint32_t> epoch; ///< This is a futex.
  std::atomic<std::uint32_t> rows_used;
  std::atomic<std::uint64_t> limit_plus_one; ///< It is 0 until the first member sets it.
  std::atomic<std::uint64_t> chunks_held;
  std::atomic<std::uint64_t> chunks_reserved;
  std::array<Row, k_rows> rows;
};

namespace {

static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "processes share these");

/// This is low enough that the claims of all rows add up without overflow.
constexpr std::uint64_t k_highest_limit = std::uint64_t{1} << 53U;

/// The lock belongs to the open file, not to the process, so a parent can take one for its child.
bool lock_row(int descriptor, short type, std::uint32_t index) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = index;
  range.l_len = 1;
  return fcntl(descriptor, F_OFD_SETLK, &range) == 0;
}

} // namespace

SharedClaims::SharedClaims(std::shared_ptr<GroupMemory> memory, std::uint64_t limit)
    : m_memory(std::move(memory)), m_table(&m_memory->part<Table>(GroupMemory::k_claims_at)),
      m_last_limit(std::min(limit, k_highest_limit)) {
  static_assert(sizeof(Table) <= GroupMemory::k_chunks_at);
  take_own_row();
  reap();
  if (members() == 1) set_limit(limit);
}

void SharedClaims::take_own_row() {
  m_row = take_row();
  std::uint32_t none = 0;
  if (!has_row() && m_table->rows_used.compare_exchange_strong(none, 1)) m_row.index = 0;
  std::uint64_t unset = 0;
  m_table->limit_plus_one.compare_exchange_strong(unset, m_last_limit + 1);
}

SharedClaims::SharedClaims(SharedClaims&& other) noexcept
    : m_memory(std::move(other.m_memory)), m_table(other.m_table), m_last_limit(other.m_last_limit),
      m_row(std::exchange(other.m_row, {})) {}

SharedClaims::~SharedClaims() {
  if (m_memory) leave();
}

std::uint64_t SharedClaims::limit() const {
  const std::uint64_t plus_one = m_table->limit_plus_one;
  return plus_one > 0 ? plus_one - 1 : m_last_limit;
}

void SharedClaims::set_limit(std::uint64_t bytes) {
  m_last_limit = std::min(bytes, k_highest_limit);
  m_table->limit_plus_one = m_last_limit + 1;
  announce_change();
}

std::uint32_t SharedClaims::members() const {
  const auto count =
      std::count_if(m_table->rows.begin(), m_table->rows.begin() + m_table->rows_used,
                    [](const Table::Row& row) { return row.taken.load(); });
  return std::max(1U, static_cast<std::uint32_t>(count));
}

bool SharedClaims::exceeds_limit() const { return claimed() + held_by_chunks() > limit(); }

std::uint64_t SharedClaims::claimed() const {
  std::uint64_t sum = 0;
  for (std::uint32_t i = 0; i < m_table->rows_used; ++i) sum += m_table->rows[i].claim;
  return sum;
}

std::uint64_t SharedClaims::claim(std::uint64_t bytes) {
  if (!has_row()) return 0;
  auto& own = m_table->rows[m_row.index].claim;
  // Write first and add up afterwards: of two that raise their claims at once, one sees the other.
  const std::uint64_t before = own.exchange(bytes);
  if (bytes <= before) return bytes;
  const std::uint64_t sum = claimed() + held_by_chunks();
  const std::uint64_t excess = sum - std::min(sum, limit());
  const std::uint64_t granted = bytes - std::min(excess, bytes - before);
  own = granted;
  return granted;
}

std::uint64_t SharedClaims::note_held(std::uint64_t bytes) {
  if (!has_row()) return bytes + held_by_chunks();
  m_table->rows[m_row.index].held = bytes;
  std::uint64_t sum = held_by_chunks();
  for (std::uint32_t i = 0; i < m_table->rows_used; ++i) {
    sum += std::min(m_table->rows[i].held.load(), m_table->rows[i].claim.load());
  }
  return sum;
}

std::uint64_t SharedClaims::reserved_for_chunks() const {
  return std::min(m_table->chunks_reserved.load(), limit() / 2);
}

void SharedClaims::reserve_for_chunks(std::uint64_t bytes_needed) {
  // Each change wakes all members, so it goes in steps of a factor of two.
  const std::uint64_t reserved = m_table->chunks_reserved;
  if (bytes_needed <= reserved && bytes_needed >= reserved / 4) return;
  m_table->chunks_reserved = 2 * bytes_needed;
  announce_change();
}

std::uint64_t SharedClaims::room_for_chunks() const {
  const std::uint64_t most = limit();
  return most - std::min(most, claimed());
}

std::uint64_t SharedClaims::held_by_chunks() const { return m_table->chunks_held; }

bool SharedClaims::hold_chunks(std::uint64_t bytes) {
  m_table->chunks_held = bytes; // As in claim(), the write comes before the sum.
  return bytes <= room_for_chunks();
}

// Store::insert() inlines all that it can reach, and this reaches far.
__attribute__((noinline)) void SharedClaims::reap() {
  if (m_row.descriptor < 0) return;
  if (!m_memory->is_same_file(m_row.descriptor)) take_own_row(); // The program has closed it.
  m_last_limit = limit();
  for (std::uint32_t i = 0; i < m_table->rows_used; ++i) {
    auto& row = m_table->rows[i];
    if (i == m_row.index || !row.taken || !lock_row(m_row.descriptor, F_WRLCK, i)) continue;
    row.claim = row.held = 0;
    row.taken = false;
    lock_row(m_row.descriptor, F_UNLCK, i);
    announce_change();
  }
}

std::uint32_t SharedClaims::epoch() const { return m_table->epoch; }

void SharedClaims::announce_change() {
  ++m_table->epoch;
  syscall(SYS_futex, &m_table->epoch, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void SharedClaims::await_change(std::uint32_t seen) const {
  const timespec longest{1, 0};
  syscall(SYS_futex, &m_table->epoch, FUTEX_WAIT, seen, &longest, nullptr, 0);
}

SharedClaims::ClaimRow SharedClaims::reserve_row() {
  reap();
  return take_row();
}

void SharedClaims::hand_over(ClaimRow row) {
  if (row.descriptor >= 0) close(row.descriptor);
}

void SharedClaims::take_over(ClaimRow row) {
  if (m_memory->is_same_file(m_row.descriptor)) close(m_row.descriptor);
  m_row = row;
}

void SharedClaims::leave() {
  const ClaimRow row = std::exchange(m_row, {});
  if (m_memory->is_same_file(row.descriptor)) close(row.descriptor);
}

SharedClaims::ClaimRow SharedClaims::take_row() {
  // The row gets an open file of its own: the mapping would keep a lock alive in every child.
  const int descriptor = m_memory->reopen();
  if (descriptor < 0) return {};
  for (std::uint32_t i = 0; i < k_rows; ++i) {
    if (!lock_row(descriptor, F_WRLCK, i)) continue;
    std::uint32_t used = m_table->rows_used;
    while (used <= i && !m_table->rows_used.compare_exchange_weak(used, i + 1)) continue;
    m_table->rows[i].taken = true;
    m_table->rows[i].claim = m_table->rows[i].held = 0;
    announce_change();
    return {descriptor, i};
  }
  close(descriptor);
  return {};
}

} // namespace jitstash::memory
