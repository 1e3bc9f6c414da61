#pragma once

#include "os/file_system.h"

#include <optional>
#include <string>

namespace jitstash {

/// Where this copy of jitstash lives.
struct Install {
  std::string prefix; ///< The directory that holds bin/jitstash. Empty if there is none.
  uid_t owner = 0;

  /// The install that the running launcher belongs to.
  static Install of_program(FileSystem& file_system);
  /// The install that the loaded library or Python extension belongs to.
  static Install of_library(FileSystem& file_system);

  /// The directory to put on PYTHONPATH, if the Python package is installed.
  [[nodiscard]] std::optional<std::string> hook_directory(FileSystem& file_system) const;
};

} // namespace jitstash
