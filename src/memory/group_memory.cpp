#include "memory/group_memory.h"

#include "memory/worker_group.h"
#include "os/descriptor.h"
#include "os/group_file.h"
#include "util/time.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

// The file is shared memory, and no storage, so it does not go through FileSystem.

namespace jitstash::memory {
namespace {

constexpr const char* k_group_memory = "the group's memory";
constexpr Duration k_longest_wait_to_join = std::chrono::seconds(1);

int open_group_file(const std::string& path) {
  return above_standard_streams(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
}

/// Opens the first group file of these processes that is in use, or with `may_be_empty` any.
int find_group_file(const std::vector<std::string>& processes, bool may_be_empty) {
  const File top = FileSystem::real().top();
  for (const auto& process : processes) {
    const std::string directory = fmt::format("/proc/{}/fd", process);
    for (const auto& number : top.list(directory).value_or(std::vector<std::string>{})) {
      const std::string path = fmt::format("{}/{}", directory, number);
      if (top.link_target(path) != k_group_file_link) continue;
      const int descriptor = open_group_file(path);
      if (descriptor < 0) continue;
      // The process may have given that number to another file meanwhile.
      struct stat status{};
      if (top.link_target(fmt::format("/proc/self/fd/{}", descriptor)) == k_group_file_link &&
          fstat(descriptor, &status) == 0 && status.st_uid == geteuid() &&
          (may_be_empty || status.st_size > 0)) {
        return descriptor;
      }
      close(descriptor);
    }
  }
  return -1;
}

bool has_children() {
  siginfo_t unused{};
  return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/// Keeps two members from each making a file at once. It locks the head's directory in /proc, which
/// all members have in common. A member that is stopped with the lock is not waited for long.
class JoinLock {
public:
  explicit JoinLock(const std::vector<std::string>& lineage)
      : m_descriptor(lineage.empty()
                         ? -1
                         : open(("/proc/" + lineage.front()).c_str(), O_RDONLY | O_CLOEXEC)) {
    const Deadline deadline = deadline_in(k_longest_wait_to_join);
    while (flock(m_descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           !has_passed(deadline)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  JoinLock(JoinLock&&) = delete;
  ~JoinLock() {
    if (m_descriptor < 0) return;
    flock(m_descriptor, LOCK_UN); // A child that another thread has forked may have a copy.
    close(m_descriptor);
  }

private:
  int m_descriptor;
};

bool allocate_range(int descriptor, std::uint64_t offset, std::uint64_t size) {
  errno = EFBIG;
  if (offset + size > GroupMemory::largest_size()) return false;
  while (fallocate(descriptor, 0, static_cast<off_t>(offset), static_cast<off_t>(size)) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

/// Returns a descriptor of the group's file, which then is in use.
Result<int> find_or_create() {
  FileSystem& file_system = FileSystem::real();
  const auto lineage = lineage_in_group(file_system);
  int descriptor = find_group_file(lineage, false);
  if (descriptor >= 0) return descriptor;

  const JoinLock lock(lineage);
  descriptor = find_group_file(lineage, false);
  if (descriptor < 0 && !lineage.empty() && (lineage.size() > 1 || has_children())) {
    descriptor = find_group_file(workers_below(file_system, lineage.front()), false);
  }
  // The nearer to the head its holder is, the longer the file lasts.
  if (descriptor < 0) descriptor = find_group_file(lineage, true);
  if (descriptor < 0) descriptor = create_group_file();
  if (descriptor >= 0 && allocate_range(descriptor, 0, GroupMemory::k_chunks_at)) return descriptor;
  const int code = errno;
  if (descriptor >= 0) close(descriptor);
  return fail_with_errno(code, k_group_memory);
}

} // namespace

GroupMemory::GroupMemory()
    : m_address(mmap(nullptr, k_mapped_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                     -1, 0)) {
  if (m_address == MAP_FAILED) throw std::bad_alloc();
}

GroupMemory::~GroupMemory() {
  munmap(m_address, k_mapped_size);
  if (is_same_file(m_descriptor)) close(m_descriptor);
}

std::shared_ptr<GroupMemory> GroupMemory::alone() {
  return std::shared_ptr<GroupMemory>(new GroupMemory);
}

Result<std::shared_ptr<GroupMemory>> GroupMemory::adopt(int descriptor) {
  auto memory = alone();
  TRY(memory->map(descriptor));
  return memory;
}

Result<std::shared_ptr<GroupMemory>> GroupMemory::join() { return adopt(TRY(find_or_create())); }

Result<void> GroupMemory::map(int descriptor) {
  struct stat status{};
  const bool is_ready =
      fstat(descriptor, &status) == 0 && allocate_range(descriptor, 0, k_chunks_at);
  void* mapped =
      is_ready ? mmap(nullptr, k_mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
               : MAP_FAILED;
  if (mapped == MAP_FAILED || mremap(mapped, k_mapped_size, k_mapped_size,
                                     MREMAP_MAYMOVE | MREMAP_FIXED, m_address) == MAP_FAILED) {
    const int code = errno;
    if (mapped != MAP_FAILED) munmap(mapped, k_mapped_size);
    close(descriptor);
    return fail_with_errno(code, k_group_memory);
  }
  // A core dump would touch the pages that nobody has allocated.
  madvise(m_address, k_mapped_size, MADV_DONTDUMP);
  m_descriptor = descriptor;
  m_identity = {status.st_dev, status.st_ino};
  ++m_generation;
  return {};
}

bool GroupMemory::is_same_file(int other) const {
  struct stat status{};
  return other >= 0 && fstat(other, &status) == 0 &&
         std::pair(status.st_dev, status.st_ino) == m_identity;
}

int GroupMemory::descriptor() {
  if (m_descriptor < 0 || is_same_file(m_descriptor)) return m_descriptor;
  m_descriptor = find_or_create().value_or(-1);
  if (m_descriptor >= 0 && !is_same_file(m_descriptor))
    best_effort(map(std::exchange(m_descriptor, -1)));
  return m_descriptor;
}

int GroupMemory::reopen() {
  return descriptor() < 0 ? -1 : open_group_file(fmt::format("/proc/self/fd/{}", m_descriptor));
}

bool GroupMemory::allocate(std::uint64_t offset, std::uint64_t size) {
  return descriptor() >= 0 && allocate_range(m_descriptor, offset, size);
}

std::uint64_t GroupMemory::largest_size() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  return std::min<std::uint64_t>(limit.rlim_cur, std::uint64_t{1} << 62U);
}

} // namespace jitstash::memory
