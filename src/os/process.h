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

/// Returns what getpid() does, without a system call.
pid_t this_process();

/// Returns whether a signal or a debugger has stopped the process, as far as that can be seen.
bool is_stopped(FileSystem& file_system, pid_t process);

/// Returns a command's name for people, such as "mitsuba", "app.py" or "python -m tool". It holds
/// no directory and no argument of the program's.
std::string program_name(const std::vector<std::string>& words);
std::string name_of_this_program(FileSystem& file_system);
/// Python has this name if it runs no file, as in a worker that multiprocessing has spawned.
constexpr std::string_view k_bare_python = "python";

/// Returns zero if the age is unknown.
Duration age_of_this_process(FileSystem& file_system);

} // namespace jitstash
