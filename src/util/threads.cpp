#include "util/threads.h"

#include <pthread.h>

#include <csignal>
#include <system_error>

namespace jitstash {

Result<std::thread> start_thread(std::function<void()> work) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  Result<std::thread> thread;
  try {
    thread = std::thread(std::move(work));
  } catch (const std::system_error& error) {
    thread = fail_with_errno(error.code().value(), "cannot start a thread");
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return thread;
}

} // namespace jitstash
