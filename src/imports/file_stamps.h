#pragma once

#include "os/file_system.h"
#include "util/mutex.h"

#include <map>

namespace jitstash {

/// A Stamp stands for the content of a file or directory: any change gives another one. It rests on
/// the change time, which no program can set. It is the same on every client of a file server.
using Stamp = std::string;

/// Gives files their stamps. It is thread-safe.
class FileStamps {
public:
  explicit FileStamps(FileSystem& file_system) : m_top(file_system.top()) {}

  /// Follows links, and may use the attributes that the system has cached. Returns nothing if the
  /// file's times cannot show a change: they are fixed, as in an image, or too recent.
  [[nodiscard]] std::optional<Stamp> of(const std::string& path);

  /// Returns whether the file, or else its nearest parent that exists, lies on this machine.
  [[nodiscard]] bool is_local(std::string path);

private:
  /// Returns "" for a device that no mount has.
  std::string type_of(dev_t device);

  File m_top;
  std::map<dev_t, std::string> m_types GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
