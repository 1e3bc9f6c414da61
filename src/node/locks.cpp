#include "node/locks.h"

#include "os/files.h"
#include "os/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

namespace jitstash {
namespace {

constexpr Duration k_first_pause = std::chrono::microseconds(200);
constexpr Duration k_longest_pause = std::chrono::milliseconds(20);
// A tracer stops its process for an instant at each system call; that is no reason to give up.
constexpr int k_looks_at_stopped_holder = 50;

std::uint64_t byte_of(const Digest& name) { return name.low >> 2; } // off_t is signed.

Result<File> open_lock_file(const File& directory) {
  constexpr mode_t k_mode = 0600;
  const auto open = [&] {
    return directory.open(Locks::k_file, O_RDWR | O_CREAT | O_NOFOLLOW, k_mode);
  };
  auto file = open();
  if (!failed_as(file, ErrorKind::denied)) return file;
  // The umask of the job that made it has shut its owner out.
  TRY(TRY(directory.open(Locks::k_file, O_PATH | O_NOFOLLOW)).undo_umask(k_mode));
  return open();
}

} // namespace

Lock::Lock(Locks& locks, std::uint64_t byte) : m_locks(&locks), m_byte(byte), m_process(getpid()) {}

Lock::Lock(Lock&& other) noexcept
    : m_locks(std::exchange(other.m_locks, nullptr)), m_byte(other.m_byte),
      m_process(other.m_process) {}

Lock& Lock::operator=(Lock&& other) noexcept {
  std::swap(m_locks, other.m_locks);
  std::swap(m_byte, other.m_byte);
  std::swap(m_process, other.m_process);
  return *this;
}

Lock::~Lock() {
  if (m_locks != nullptr && m_process == getpid()) m_locks->release(m_byte);
}

Result<Locks*> Locks::in(const File& directory) {
  static auto* const instances PT_GUARDED_BY(g_process_mutex) =
      new std::map<std::pair<dev_t, ino_t>, Locks*>;
  const MutexLock lock(g_process_mutex);
  if (const auto status = directory.status(k_file)) {
    if (const auto known = instances->find(status->identity); known != instances->end()) {
      return known->second;
    }
  } else if (status.error().kind != ErrorKind::missing) {
    return Failure(status.error()); // It may be open already, and must not be opened twice.
  }
  File file = TRY(open_lock_file(directory));
  const auto identity = TRY(file.status()).identity;
  return (*instances)[identity] = new Locks(std::move(file));
}

Locks::Locks(File file) : m_file_system(&file.file_system()), m_file(std::move(file)) {
  // Only a call of m_file leads here, and each is made under the mutex.
  m_file.replace_with([this]() REQUIRES(g_process_mutex) { return move_to_new_file(); });
}

Result<File> Locks::move_to_new_file() const {
  const File directory = TRY(m_file_system->top().directory(parent_of(m_file.path())));
  if (TRY(directory.status()).owner != geteuid()) {
    return fail(ErrorKind::untrusted, directory.path(), "another user owns it");
  }
  File file = TRY(open_lock_file(directory));
  for (const auto& [process, byte] : m_entered) {
    if (process == getpid()) best_effort(file.try_lock(byte, LockMode::shared));
  }
  return file;
}

bool Locks::try_acquire(std::uint64_t byte, LockUse use) {
  const MutexLock lock(g_process_mutex);
  const pid_t self = getpid();
  // A forked child inherits the table, but none of the locks.
  if (const auto held = m_held.find(byte); held != m_held.end() && held->second.process == self) {
    return false;
  }
  // Where locks do not work, work is repeated, and nothing worse happens.
  if (!m_file.try_lock(byte, LockMode::exclusive).value_or(true)) return false;
  m_held[byte] = {self, std::this_thread::get_id(), use};
  return true;
}

void Locks::release(std::uint64_t byte) {
  const MutexLock lock(g_process_mutex);
  best_effort(m_file.try_lock(byte, LockMode::unlocked));
  m_held.erase(byte);
}

bool Locks::this_thread_compiles() const {
  const MutexLock lock(g_process_mutex);
  return std::ranges::any_of(m_held, [](const auto& held) {
    const Holder& holder = held.second;
    return holder.use == LockUse::compile && holder.thread == std::this_thread::get_id() &&
           holder.process == getpid();
  });
}

bool Locks::holder_is_stopped(std::uint64_t byte) const {
  std::optional<pid_t> holder;
  {
    const MutexLock lock(g_process_mutex);
    holder = m_file.lock_holder(byte).value_or(std::nullopt);
  }
  return holder && is_stopped(*m_file_system, *holder);
}

std::optional<Lock> Locks::acquire(const Digest& name, LockUse use, Deadline deadline,
                                   const std::function<bool()>& interrupted) {
  const std::uint64_t byte = byte_of(name);
  int stopped_looks = 0;
  // F_SETLKW cannot be given a deadline without taking one of the program's signals.
  for (Duration pause = k_first_pause;; pause = std::min(2 * pause, k_longest_pause)) {
    if (try_acquire(byte, use)) return Lock(*this, byte);
    stopped_looks = holder_is_stopped(byte) ? stopped_looks + 1 : 0;
    if ((use == LockUse::compile && this_thread_compiles()) || has_passed(deadline) ||
        stopped_looks > k_looks_at_stopped_holder || (interrupted && interrupted())) {
      return std::nullopt;
    }
    std::this_thread::sleep_for(pause);
  }
}

void Locks::enter(const Digest& name) {
  const MutexLock lock(g_process_mutex);
  m_entered.emplace(getpid(), byte_of(name));
  best_effort(m_file.try_lock(byte_of(name), LockMode::shared));
}

void Locks::leave(const Digest& name) {
  const MutexLock lock(g_process_mutex);
  m_entered.erase({getpid(), byte_of(name)});
  best_effort(m_file.try_lock(byte_of(name), LockMode::unlocked));
}

bool Locks::others_present(const Digest& name) const {
  const MutexLock lock(g_process_mutex);
  return m_file.lock_holder(byte_of(name)).value_or(std::nullopt).has_value();
}

} // namespace jitstash
