#pragma once

#include "os/file_system.h"

#include <optional>
#include <string>

namespace jitstash {

/// Says where this copy of jitstash lives.
struct Install {
  /// The launcher passes the owner on in this variable to a container, where owners may not show.
  static constexpr const char* k_owner_variable = "_JITSTASH_INSTALL_OWNER";

  std::string prefix; ///< It holds bin/jitstash, or is empty if no directory does.
  uid_t owner = 0;

  /// Returns the install that the running launcher belongs to.
  static Install of_program(FileSystem& file_system);
  /// Returns the install that the loaded library or Python extension belongs to.
  static Install of_library(FileSystem& file_system);

  /// Returns the directory to put on PYTHONPATH, if the Python package is installed.
  [[nodiscard]] std::optional<std::string> hook_directory(FileSystem& file_system) const;
};

} // namespace jitstash
