#pragma once

#include "os/descriptor.h"
#include "util/error.h"
#include "util/streams.h"
#include "util/time.h"

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitstash {

class File;

enum class FileOperation : std::uint8_t {
  open,
  close,
  read,
  write,
  sync,
  status,
  list,
  make_directory,
  rename,
  remove,
  set_mode, ///< Setting a file's group or times counts as this too.
  lock,
};

/// Every file operation and wall-clock read of the core passes through a FileSystem. Tests override
/// call() to count, delay or fail operations. An instance must outlive its files, also those that
/// an abandoned thread still uses.
class FileSystem {
public:
  FileSystem() = default;
  FileSystem(const FileSystem&) = delete;
  FileSystem& operator=(const FileSystem&) = delete;
  virtual ~FileSystem() = default;

  static FileSystem& real();

  /// Returns the directory that absolute paths and paths relative to the working directory start
  /// from.
  File top();
  /// Takes over a descriptor that has these flags of open(2). Fails if it is negative.
  Result<File> adopt(int descriptor, const std::string& path, int flags);
  /// Returns a copy of a descriptor that this process has inherited. `path` names it in errors.
  Result<File> inherited(int descriptor, const std::string& path);

  [[nodiscard]] virtual Time now() const;

  /// Runs `system_call`, which returns a negative number and sets errno on failure.
  virtual long call(FileOperation operation, const std::string& path,
                    const std::function<long()>& system_call);
};

struct FileStatus {
  mode_t mode = 0;
  uid_t owner = 0;
  std::uint64_t size = 0;
  Time modified;
  std::pair<dev_t, ino_t> identity;
  gid_t group = 0;
  Time accessed;
  Time changed; ///< The system sets it whenever the content or an attribute changes.

  [[nodiscard]] bool is_file() const;
  [[nodiscard]] bool is_directory() const;
  [[nodiscard]] bool others_can_write() const;
};

/// Describes the file system that a file lies on.
struct Volume {
  std::string type;
  bool is_local = false; ///< Its type is known not to be shared.
  bool runs_code = false;
  bool shows_reads = true;
  std::uint64_t free_bytes = 0; ///< It is 0 too if no further file can be made.
};

/// Returns whether a file system of that name is known not to be shared.
bool is_local_type(std::string_view type);

enum class LockMode : std::uint8_t { unlocked, shared, exclusive };
enum class Links : std::uint8_t { refuse, follow };

/// A File is an open file or directory. Any number of threads may call its const methods.
/// A `name` is a path relative to this directory.
///
/// If the program closes the descriptor, the number is never used or closed again. The next call
/// opens the file anew, or fails with `stale` if it was being written.
class File final : public Source, public Sink {
public:
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File() override;

  [[nodiscard]] const std::string& path() const override { return m_path; }
  [[nodiscard]] std::string path_of(std::string_view name) const;
  [[nodiscard]] FileSystem& file_system() const { return *m_file_system; }

  /// Returns the descriptor's number, which may change from one call to the next.
  [[nodiscard]] Result<int> descriptor() const;
  /// From now on, `remake` gives a replacement whenever the file is deleted or its descriptor is
  /// lost. Call it before other threads use the file.
  void replace_with(std::function<Result<File>()> remake) { m_remake = std::move(remake); }

  /// Opens a directory. That costs a file server no more than looking up the name.
  [[nodiscard]] Result<File> directory(const std::string& name, Links links = Links::refuse) const;
  /// Opens a directory, and believes that it is missing only after a refresh().
  [[nodiscard]] Result<File> directory_on_server(const std::string& name) const;
  /// Opens a file, and never waits for the other end of a FIFO.
  [[nodiscard]] Result<File> open_to_read(const std::string& name,
                                          Links links = Links::refuse) const;
  /// Makes a file with that mode, whatever the umask. Fails with `exists` if the name is taken.
  [[nodiscard]] Result<File> create(const std::string& name, mode_t mode) const;
  /// Calls openat(2) with any flags.
  [[nodiscard]] Result<File> open(const std::string& name, int flags, mode_t mode = 0) const;

  [[nodiscard]] Result<FileStatus> status() const;
  /// Unless it is told to follow, it returns the status of a link itself.
  [[nodiscard]] Result<FileStatus> status(const std::string& name,
                                          Links links = Links::refuse) const;
  /// Returns an extended attribute, or "" if the file has none of that name.
  [[nodiscard]] Result<std::string> attribute(const std::string& name, const char* attribute) const;
  /// Asks a file server for this directory's status. After that, a name that another node has made
  /// in it no longer counts as missing here.
  void refresh() const;
  [[nodiscard]] Result<Volume> volume() const;
  [[nodiscard]] Result<std::string> link_target(const std::string& name) const;
  /// Returns the names in sorted order, without "." and "..".
  [[nodiscard]] Result<std::vector<std::string>> list(const std::string& name = ".") const;

  [[nodiscard]] Result<void> make_directory(const std::string& name, mode_t mode) const;
  [[nodiscard]] Result<void> rename(const std::string& from, const std::string& to) const;
  /// Swaps two names. Fails if either is missing, or if the file system cannot do that.
  [[nodiscard]] Result<void> exchange(const std::string& one, const std::string& other) const;
  [[nodiscard]] Result<void> remove(const std::string& name) const;
  [[nodiscard]] Result<void> remove_directory(const std::string& name) const;
  [[nodiscard]] Result<void> set_mode(mode_t mode) const;
  /// Adds those bits of `mode` that the file lacked when it was opened. Its other bits stay, such
  /// as the setgid bit that keeps a project's files in its group.
  [[nodiscard]] Result<void> undo_umask(mode_t mode) const;
  [[nodiscard]] Result<void> set_group(gid_t group) const;
  [[nodiscard]] Result<void> set_accessed(Time time) const;

  [[nodiscard]] Result<std::uint64_t> size() const override;
  [[nodiscard]] Result<std::string> read(std::uint64_t offset, std::size_t size) const override;
  /// Does what read() does in one system call, or returns nothing. The bytes may be another file's
  /// if the program has reused the descriptor, so the caller must verify them.
  [[nodiscard]] std::optional<std::string> read_unverified(std::uint64_t offset,
                                                           std::size_t size) const;
  /// Reads everything up to the end, also from a pipe. Fails with `invalid` past `limit` bytes.
  [[nodiscard]] Result<std::string> read_to_end(std::size_t limit) const;
  /// On NFS, makes writes bypass the page cache. No signal ends the wait for a cached page to be
  /// written, so a process that has one cannot exit while the server is down.
  void keep_writes_killable() const;
  [[nodiscard]] Result<void> write(std::string_view bytes) const override;
  /// Appends the first `size` bytes of `source`, a piece at a time.
  [[nodiscard]] Result<void> write_from(const Source& source, std::uint64_t size) const;
  [[nodiscard]] Result<void> sync() const override;
  /// Does what sync() does, and then frees the memory in which the system caches the file.
  [[nodiscard]] Result<void> sync_and_uncache() const;
  /// NFS and Lustre report a full quota here. The descriptor is gone either way.
  [[nodiscard]] Result<void> close();

  /// Sets this process's fcntl lock on one byte. Returns false if another process is in the way.
  [[nodiscard]] Result<bool> try_lock(std::uint64_t byte, LockMode mode) const;
  /// Returns another process that holds a lock on the byte. 0 stands for one in another PID
  /// namespace.
  [[nodiscard]] Result<std::optional<pid_t>> lock_holder(std::uint64_t byte) const;

private:
  /// Makes the bits under `mask` equal `mode`. If they were when it was opened, this costs nothing.
  [[nodiscard]] Result<void> change_mode(mode_t mode, mode_t mask) const;
  friend class FileSystem;
  using SystemCall = std::function<long(int descriptor)>;

  /// Other threads may still use an earlier descriptor, so all stay until the file is destroyed.
  struct Opening {
    Descriptor descriptor;
    Opening* earlier = nullptr;
  };

  File(FileSystem& file_system, int descriptor, std::string path, int flags);
  /// Returns the descriptor in use, given a value of m_latest.
  [[nodiscard]] const Descriptor& in_use(const Opening* latest) const {
    return latest != nullptr ? latest->descriptor : m_first;
  }
  [[nodiscard]] Result<File> reopen(const Descriptor& lost) const;
  Result<long> call(FileOperation operation, const std::string& path,
                    const SystemCall& system_call) const;
  Result<void> change(FileOperation operation, const std::string& name,
                      const SystemCall& system_call) const;
  /// Returns the descriptor in use, which the caller then owns.
  int release();

  FileSystem* m_file_system;
  Descriptor m_first;
  mutable std::atomic<Opening*> m_latest = nullptr;
  std::string m_path;
  int m_flags;
  std::function<Result<File>()> m_remake;
};

} // namespace jitstash
