#pragma once

#include "os/file_system.h"

namespace jitstash {

/// Holds some fields of /proc/PID/stat; see proc(5).
struct ProcessStatus {
  pid_t id = 0;
  pid_t parent = 0;
  char state = 0;
  bool forked_without_exec = false;
  std::uint64_t start_ticks = 0; ///< They count from the machine's boot.

  /// `process` is a number or "self". Returns nothing if the process cannot be seen from here.
  static std::optional<ProcessStatus> of(FileSystem& file_system, std::string_view process);
};

/// Returns whether a signal or a debugger has stopped the process, as far as that can be seen.
bool is_stopped(FileSystem& file_system, pid_t process);

/// Returns zero if the age is unknown.
Duration age_of_this_process(FileSystem& file_system);

} // namespace jitstash
