#pragma once

#include "os/file_system.h"
#include "util/hash.h"
#include "util/mutex.h"

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <thread>

namespace jitstash {

class Locks;

/// A Lock is exclusive. Any thread may release it, and a forked child does not hold it.
class Lock {
public:
  Lock(Lock&& other) noexcept;
  Lock& operator=(Lock&& other) noexcept;
  ~Lock();

private:
  friend class Locks;
  Lock(Locks& locks, std::uint64_t byte);

  Locks* m_locks;
  std::uint64_t m_byte;
  pid_t m_process;
};

enum class LockUse : std::uint8_t {
  transfer, ///< It is held while waiting for a tier, and so never much longer than the timeout.
  compile,  ///< It is held while the program's own code runs, which may ask for further locks.
};

/// Waiters add this to their deadline. The holder of a transfer lock gives up at its own deadline,
/// and then needs a moment to record that.
constexpr Duration k_lock_grace = std::chrono::seconds(1);

/// Provides named locks between the threads and processes of one node. It is thread-safe.
///
/// They are fcntl locks on single bytes of one file. Unlike flock's, these die with their holder
/// even if it has forked. Closing any descriptor of the file would drop them all, so a process
/// has one instance for each file, and never destroys it. If the file is deleted, the process moves
/// to a new one. It is present there as before, but has lost its exclusive locks.
class Locks {
public:
  static constexpr const char* k_file = "locks";

  static Result<Locks*> in(const File& directory);

  /// Returns nothing if the deadline passes, the holder is stopped, or `interrupted` says so. A
  /// thread that holds a compile lock does not wait for another, since two such threads could
  /// deadlock.
  std::optional<Lock> acquire(const Digest& name, LockUse use, Deadline deadline,
                              const std::function<bool()>& interrupted = {});

  /// Makes this process present under the name until it leaves or dies. Any number can be present.
  void enter(const Digest& name);
  void leave(const Digest& name);
  [[nodiscard]] bool others_present(const Digest& name) const;

private:
  friend class Lock;
  struct Holder {
    pid_t process;
    std::thread::id thread;
    LockUse use;
  };

  explicit Locks(File file);
  [[nodiscard]] Result<File> move_to_new_file() const REQUIRES(g_process_mutex);

  bool try_acquire(std::uint64_t byte, LockUse use);
  void release(std::uint64_t byte);
  [[nodiscard]] bool holder_is_stopped(std::uint64_t byte) const;
  [[nodiscard]] bool this_thread_compiles() const;

  FileSystem* m_file_system;
  File m_file GUARDED_BY(g_process_mutex);
  std::set<std::pair<pid_t, std::uint64_t>> m_entered GUARDED_BY(g_process_mutex);
  /// Threads need this table, since the kernel treats them as one holder.
  std::map<std::uint64_t, Holder> m_held GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
