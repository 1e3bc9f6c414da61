#pragma once

#include "os/file_system.h"

#include <string>
#include <string_view>

namespace jitstash {

/// Returns `path` without its last component: "/" for "/a", and "" for "a" or "/".
std::string parent_of(std::string_view path);

/// Returns an absolute path without "//", "/./" and a final slash. It keeps "..", which may follow
/// a link.
std::string tidy_path(std::string_view path);

/// Opens `name`, and first makes it with exactly `mode`, whatever the umask, if it is missing.
Result<File> ensure_directory(const File& parent, const std::string& name, mode_t mode,
                              Links links = Links::refuse);

/// Says who may write the parents that ensure_path() makes.
enum class Parents : std::uint8_t {
  own, ///< Only their owner may.
  /// A site may name the path for all its users, as in /local/site/$USER. So a parent above the
  /// part that names this user is writable by all who could have made it.
  common,
};

/// Does what ensure_directory() does for an absolute path of the user's. It follows links, and
/// makes missing parents too.
Result<File> ensure_path(const File& top, const std::string& path, mode_t mode,
                         Parents parents = Parents::own);

/// Writes output that the user asked for, in place, since `path` may be a pipe or /dev/stdout.
Result<void> write_users_file(FileSystem& file_system, const std::string& path,
                              std::string_view text);

/// Returns the text of a file such as those in /proc and /sys, or "" if it cannot be read.
std::string read_system_file(FileSystem& file_system, const std::string& path);

/// Returns a whole file. Fails with `damaged` if it is no plain file or has over `limit` bytes.
Result<std::string> read_plain_file(const File& directory, const std::string& name,
                                    std::uint64_t limit);

/// Writes a small file in `directory` and removes it. Only that shows whether writing works, since
/// mode bits do not cover quotas and read-only exports.
Result<void> try_writing(const File& directory);

struct TreeSize {
  std::uint64_t bytes = 0;
  Time used; ///< Any part of the tree was last written or read then.
};
/// Measures a file, or a directory with all that it holds. It follows no link.
TreeSize measure_tree(const File& parent, const std::string& name);

/// Removes a directory and what it holds, as far as that is possible.
void remove_tree(const File& parent, const std::string& name);

/// An AtomicFile has a temporary name until commit() succeeds, and is removed if that never
/// happens.
class AtomicFile {
public:
  /// Fails with `exists` if the name is taken. `directory` must outlive the result.
  static Result<AtomicFile> create(const File& directory, std::string name, mode_t mode);

  AtomicFile(AtomicFile&& other) noexcept;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile();

  [[nodiscard]] const File& file() const { return m_file; }

  /// Closes the file and renames it.
  [[nodiscard]] Result<void> commit(const std::string& name);
  /// Does the same for a file that need not survive a crash. If a rename replaces a file, ext4
  /// first writes the new one to the disk, which this avoids.
  [[nodiscard]] Result<void> commit_unsynced(const std::string& name);

private:
  AtomicFile(const File& directory, std::string name, File file);
  Result<void> rename_to(const std::string& name);

  const File* m_directory;
  std::string m_name; ///< It is empty once there is nothing to remove.
  File m_file;
};

} // namespace jitstash
