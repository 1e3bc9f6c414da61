// The claim table is shared memory that happens to have a name, so it does not go through
// FileSystem.

#include "memory/shared_claims.h"

#include "os/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <thread>
#include <utility>

namespace jitstash::memory {

/// All zeros is an empty table. Another layout needs another name for the file.
struct SharedClaims::Table {
  struct Row {
    std::atomic<std::uint64_t> claim;
    std::atomic<std::uint64_t> held;
    std::atomic<bool> taken;
  };

  std::atomic<std::uint32_t> epoch; ///< This is a futex.
  std::atomic<std::uint32_t> rows_used;
  std::atomic<std::uint64_t> limit_plus_one; ///< It is 0 until the first member sets it.
  std::array<Row, k_rows> rows;
};

namespace {

static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "processes share these");

constexpr int k_claims_flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
constexpr int k_join_attempts = 100;
/// This is low enough that the claims of all rows add up without overflow.
constexpr std::uint64_t k_highest_limit = std::uint64_t{1} << 53U;

/// The lock belongs to the open file, not to the process, so a parent can take one for its child.
/// A `count` of 0 stands for all rows.
bool lock_rows(int descriptor, short type, std::uint32_t first, std::uint32_t count) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = first;
  range.l_len = count;
  return fcntl(descriptor, F_OFD_SETLK, &range) == 0;
}

bool is_linked(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && status.st_nlink > 0;
}

/// It holds every row meanwhile, so nobody can be joining.
void remove_if_unused(int descriptor, const std::string& path) {
  if (lock_rows(descriptor, F_WRLCK, 0, 0) && is_linked(descriptor)) unlink(path.c_str());
  lock_rows(descriptor, F_UNLCK, 0, 0);
}

void remove_unused_files(const std::string& directory, const std::string& prefix) {
  for (const auto& name :
       FileSystem::real().top().list(directory).value_or(std::vector<std::string>())) {
    if (!name.starts_with(prefix)) continue;
    const std::string path = fmt::format("{}/{}", directory, name);
    if (const int descriptor = open(path.c_str(), k_claims_flags); descriptor >= 0) {
      remove_if_unused(descriptor, path);
      close(descriptor);
    }
  }
}

struct Mapping {
  void* address;
  std::pair<dev_t, ino_t> identity;
};

Result<Mapping> map_private_file(int descriptor, const std::string& path, std::size_t size) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return fail_with_errno(errno, path);
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 0077U) != 0) {
    return fail(ErrorKind::untrusted, path, "it is not this user's own private file");
  }
  // Without its pages, a write to a full file system would raise SIGBUS.
  int code = EINTR;
  while (code == EINTR) code = posix_fallocate(descriptor, 0, static_cast<off_t>(size));
  if (code != 0) return fail_with_errno(code, path);
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (address == MAP_FAILED) return fail_with_errno(errno, path);
  return Mapping{address, {status.st_dev, status.st_ino}};
}

} // namespace

SharedClaims::SharedClaims(Table* table, std::string path, std::pair<dev_t, ino_t> identity)
    : m_table(table), m_path(std::move(path)), m_identity(std::move(identity)) {}

SharedClaims::SharedClaims(SharedClaims&& other) noexcept
    : m_table(std::exchange(other.m_table, nullptr)), m_path(std::move(other.m_path)),
      m_identity(std::move(other.m_identity)), m_row(std::exchange(other.m_row, {})) {}

SharedClaims::~SharedClaims() {
  if (m_table == nullptr) return;
  leave();
  if (m_path.empty()) {
    delete m_table;
  } else {
    munmap(m_table, sizeof(Table));
  }
}

Result<SharedClaims> SharedClaims::join(const std::string& directory,
                                        const std::string& worker_group, std::uint64_t limit) {
  const std::string prefix = fmt::format("jitstash-budget2-{}-", geteuid());
  const std::string path = fmt::format("{}/{}{}", directory, prefix, worker_group);
  if (access(path.c_str(), F_OK) != 0) remove_unused_files(directory, prefix);

  for (int attempt = 0; attempt < k_join_attempts; ++attempt) {
    const int descriptor = open(path.c_str(), k_claims_flags | O_CREAT, 0600);
    if (descriptor < 0) return fail_with_errno(errno, path);
    const auto mapping = map_private_file(descriptor, path, sizeof(Table));
    close(descriptor);
    if (!mapping) return Failure(mapping.error());

    // The row gets an open file of its own: a mapping would keep the lock alive in every child.
    SharedClaims claims(static_cast<Table*>(mapping->address), path, mapping->identity);
    claims.m_row = claims.take_row(claims.reopen());
    if (is_linked(claims.m_row.descriptor)) {
      claims.reap();
      if (claims.members() == 1) claims.set_limit(limit);
      std::uint64_t unset = 0;
      claims.m_table->limit_plus_one.compare_exchange_strong(unset,
                                                             std::min(limit, k_highest_limit) + 1);
      return claims;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1)); // Someone is removing the file.
  }
  return fail(ErrorKind::system, path, "no row in it is free, or it cannot be locked");
}

SharedClaims SharedClaims::alone(std::uint64_t limit) {
  SharedClaims claims(new Table(), "", {});
  claims.m_row.index = 0;
  claims.m_table->rows_used = 1;
  claims.set_limit(limit);
  return claims;
}

std::uint64_t SharedClaims::limit() const { return m_table->limit_plus_one - 1; }

void SharedClaims::set_limit(std::uint64_t bytes) {
  m_table->limit_plus_one = std::min(bytes, k_highest_limit) + 1;
  announce_change();
}

std::uint32_t SharedClaims::members() const {
  const auto count =
      std::count_if(m_table->rows.begin(), m_table->rows.begin() + m_table->rows_used,
                    [](const Table::Row& row) { return row.taken.load(); });
  return std::max(1U, static_cast<std::uint32_t>(count));
}

bool SharedClaims::exceeds_limit() const { return claimed() > limit(); }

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
  const std::uint64_t sum = claimed();
  const std::uint64_t excess = sum - std::min(sum, limit());
  const std::uint64_t granted = bytes - std::min(excess, bytes - before);
  own = granted;
  return granted;
}

std::uint64_t SharedClaims::note_held(std::uint64_t bytes) {
  if (!has_row()) return bytes;
  m_table->rows[m_row.index].held = bytes;
  std::uint64_t sum = 0;
  for (std::uint32_t i = 0; i < m_table->rows_used; ++i) {
    sum += std::min(m_table->rows[i].held.load(), m_table->rows[i].claim.load());
  }
  return sum;
}

void SharedClaims::reap() {
  if (m_row.descriptor < 0) return;
  if (!is_ours(m_row.descriptor)) m_row = take_row(reopen()); // The program has closed it.
  for (std::uint32_t i = 0; i < m_table->rows_used; ++i) {
    auto& row = m_table->rows[i];
    if (i == m_row.index || !row.taken || !lock_rows(m_row.descriptor, F_WRLCK, i, 1)) continue;
    row.claim = row.held = 0;
    row.taken = false;
    lock_rows(m_row.descriptor, F_UNLCK, i, 1);
    announce_change();
  }
}

std::uint32_t SharedClaims::epoch() const { return m_table->epoch; }

void SharedClaims::announce_change() {
  ++m_table->epoch;
  syscall(SYS_futex, &m_table->epoch, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void SharedClaims::await_change(std::uint32_t seen) const {
  syscall(SYS_futex, &m_table->epoch, FUTEX_WAIT, seen, nullptr, nullptr, 0);
}

SharedClaims::ClaimRow SharedClaims::reserve_row() {
  reap();
  return take_row(reopen());
}

void SharedClaims::hand_over(ClaimRow row) {
  if (row.descriptor >= 0) close(row.descriptor);
}

void SharedClaims::take_over(ClaimRow row) {
  if (is_ours(m_row.descriptor)) close(m_row.descriptor);
  m_row = row;
}

void SharedClaims::leave() {
  const ClaimRow row = std::exchange(m_row, {});
  if (!is_ours(row.descriptor)) return;
  // This comes first, or else each of two that leave at once could count on the other.
  lock_rows(row.descriptor, F_UNLCK, 0, 0);
  remove_if_unused(row.descriptor, m_path);
  close(row.descriptor);
}

SharedClaims::ClaimRow SharedClaims::take_row(int descriptor) {
  if (descriptor < 0) return {};
  for (std::uint32_t i = 0; i < k_rows; ++i) {
    if (!lock_rows(descriptor, F_WRLCK, i, 1)) continue;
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

bool SharedClaims::is_ours(int descriptor) const {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && std::pair(status.st_dev, status.st_ino) == m_identity;
}

int SharedClaims::reopen() const {
  if (m_path.empty()) return -1;
  // /proc is tried first, since systemd may empty /dev/shm when the user logs out.
  int descriptor = -1;
  if (is_ours(m_row.descriptor)) {
    descriptor =
        open(fmt::format("/proc/self/fd/{}", m_row.descriptor).c_str(), O_RDWR | O_CLOEXEC);
  }
  if (descriptor < 0) descriptor = open(m_path.c_str(), k_claims_flags);
  if (descriptor < 0 || is_ours(descriptor)) return descriptor;
  close(descriptor);
  return -1;
}

} // namespace jitstash::memory
