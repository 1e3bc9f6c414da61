#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

namespace jitstash {

/// Finds out whether a signal reached only the launcher, and so must be passed on, or CMD too.
///
/// The kernel does not say whether a signal went to one process, to its group (Ctrl-C, mpiexec)
/// or to all processes of a job (Slurm). So a second, idle process runs beside CMD: what reaches
/// it has also reached CMD. Giving CMD a group of its own would not do: it would lose the
/// terminal, escape a SIGKILL for the group, and still get Slurm's signals twice.
class SignalProbe {
public:
  /// Forks the probe. All signals must be blocked. `own_words` are the launcher's arguments before
  /// CMD; the probe blanks its copy of them, so that "pkill -f jitstash" does not reach it.
  explicit SignalProbe(std::span<char*> own_words);
  SignalProbe(const SignalProbe&) = delete;
  SignalProbe& operator=(const SignalProbe&) = delete;
  ~SignalProbe();

  /// Returns whether the probe got this signal from the same sender, or gets it within a moment.
  bool also_got(int signal, pid_t sender);

private:
  pid_t m_process = -1;
  int m_socket = -1;
  std::uint32_t m_questions = 0;
};

} // namespace jitstash
