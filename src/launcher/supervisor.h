#pragma once

#include "os/environment.h"
#include "util/time.h"

#include <functional>
#include <span>

namespace jitstash {

/// Says how a command ended.
struct Ending {
  int exit_status = 0;     ///< It is 128 + `signal` if there is one, as a shell reports it.
  int signal = 0;          ///< This signal killed the command. It is 0 if none did.
  bool terminated = false; ///< The launcher got SIGTERM, which the command may have survived.

  /// Ends this process by the same signal, if there is one. Otherwise returns the exit status.
  [[nodiscard]] int repeat() const;
};

/// Holds what supervise() calls while the command runs. Neither callback may block, since signals
/// wait while it runs.
struct Supervision {
  Duration tick;
  std::function<void()> on_tick;
  std::function<void()> on_terminate;
};

/// Runs `command` as if it stood in this process's place, with the same descriptors, process
/// group, signal mask and ignored signals. `own_words` precede it in main's argv.
/// On return all signals are blocked, so that none cuts the final publish short.
Result<Ending> supervise(std::span<char*> own_words, std::span<char*> command,
                         const Variables& variables, const Supervision& supervision);

} // namespace jitstash
