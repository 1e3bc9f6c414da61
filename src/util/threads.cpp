#include "util/threads.h"

#include <pthread.h>

#include <csignal>
#include <system_error>

namespace jitstash {
namespace {

constinit std::mutex g_process_state;

void before_fork() { g_process_state.lock(); }
void after_fork() { g_process_state.unlock(); }

[[maybe_unused]] const int k_registered = pthread_atfork(before_fork, after_fork, after_fork);

} // namespace

std::unique_lock<std::mutex> lock_process_state() { return std::unique_lock(g_process_state); }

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
