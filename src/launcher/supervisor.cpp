#include "launcher/supervisor.h"

#include "launcher/signal_probe.h"
#include "launcher/subprocess.h"
#include "os/file_system.h"
#include "util/text.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <vector>

namespace jitstash {
namespace {

constexpr int k_cannot_run = 126;
constexpr int k_not_found = 127;
// A program that handles a stop request may stop itself with SIGSTOP. A SIGSTOP after this time
// came from someone else.
constexpr Duration k_time_to_stop = std::chrono::seconds(30);

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

/// Lets a blocked signal have its default effect on this process.
void take_default_action(int number) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  static_cast<void>(std::signal(number, SIG_DFL));
  static_cast<void>(raise(number));
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
}

Result<pid_t> start(std::span<char*> command, const Variables& variables) {
  const ExecArray environment(variables);

  const sigset_t all = all_signals();
  sigset_t inherited_mask;
  pthread_sigmask(SIG_SETMASK, &all, &inherited_mask);
  // While SIGCHLD is ignored, the kernel throws a child's status away.
  const auto inherited_child_action = std::signal(SIGCHLD, SIG_DFL);

  const pid_t launcher = getpid();
  const pid_t child = fork();
  if (child < 0) return fail_with_errno(errno, "cannot start a process");
  if (child > 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGKILL); // SIGKILL is the one signal that cannot be passed on.
  if (getppid() != launcher) _exit(k_cannot_run);
  static_cast<void>(std::signal(SIGCHLD, inherited_child_action));
  pthread_sigmask(SIG_SETMASK, &inherited_mask, nullptr);
  execvpe(command[0], command.data(), environment.data()); // argv ends with a null pointer.
  const int code = errno;
  say(fail_with_errno(code, command[0]).value().message());
  _exit(code == ENOENT ? k_not_found : k_cannot_run);
}

/// Closes what only CMD should hold, so that a peer sees the end of a pipe when CMD closes it.
/// Hydra kills all ranks when a PMI socket closes early, so that one stays until we have published.
void release_descriptors(const Variables& variables) {
  const auto pmi = variables.find("PMI_FD");
  const auto open_now = FileSystem::real().top().list("/proc/self/fd/");
  for (const auto& name : open_now.value_or(std::vector<std::string>{})) {
    int descriptor = -1;
    std::from_chars(name.data(), name.data() + name.size(), descriptor);
    const bool is_pmi = pmi != variables.end() && pmi->second == name;
    // Our own descriptors close on exec; inherited ones cannot have that flag.
    if (descriptor != STDERR_FILENO && !is_pmi && fcntl(descriptor, F_GETFD) == 0) {
      close(descriptor);
    }
  }
}

class Relay {
public:
  Relay(pid_t child, std::span<char*> own_words) : m_child(child), m_probe(own_words) {}

  Ending run(const Supervision& supervision) {
    const sigset_t all = all_signals();
    const timespec tick{std::chrono::ceil<std::chrono::seconds>(supervision.tick).count(), 0};
    Deadline next_tick = deadline_in(supervision.tick);
    while (!has_ended()) {
      siginfo_t info{};
      if (sigtimedwait(&all, &info, &tick) > 0 && is_for_command(info)) {
        pass_on(info);
        if (info.si_signo == SIGTERM) {
          m_ending.terminated = true;
          supervision.on_terminate();
        }
      }
      if (has_passed(next_tick)) {
        supervision.on_tick();
        next_tick = deadline_in(supervision.tick);
      }
    }
    return m_ending;
  }

private:
  /// Returns false for the kernel's SIGCHLD, and for the SIGPIPE that a warning of ours can cause.
  static bool is_for_command(const siginfo_t& info) {
    return info.si_signo == SIGCHLD ? info.si_code <= 0 : info.si_pid != getpid();
  }

  void pass_on(const siginfo_t& info) {
    const int number = info.si_signo;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) {
      m_stop_request = number;
      m_answer_due = deadline_in(k_time_to_stop);
    }
    if (number == SIGCONT) m_stop_request = 0;
    if (m_probe.also_got(number, info.si_pid) && getpgid(m_child) == getpgrp()) return;
    if (info.si_code == SI_QUEUE) {
      sigqueue(m_child, number, info.si_value);
    } else {
      kill(m_child, number);
    }
  }

  bool has_ended() {
    int status = 0;
    while (waitpid(m_child, &status, WNOHANG | WUNTRACED | WCONTINUED) == m_child) {
      m_stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
      if (m_stopped_by != 0 || WIFCONTINUED(status)) continue;
      m_ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
      m_ending.exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      return true;
    }
    if (should_stop_too()) take_default_action(std::exchange(m_stop_request, 0));
    return false;
  }

  /// The shell watches the launcher and not CMD, so the launcher must stop too. It does so only if
  /// CMD stopped for a request that both got, and no SIGCONT has come since: else nobody would wake
  /// it.
  [[nodiscard]] bool should_stop_too() const {
    if (m_stopped_by == 0 || m_stop_request == 0) return false;
    if (m_stopped_by == SIGSTOP && has_passed(m_answer_due)) return false;
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGCONT) == 0;
  }

  pid_t m_child;
  SignalProbe m_probe;
  Ending m_ending;
  int m_stopped_by = 0;
  int m_stop_request = 0;
  Deadline m_answer_due;
};

} // namespace

int Ending::repeat() const {
  if (signal != 0) {
    // A core dump of the launcher would overwrite the command's.
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    prctl(PR_SET_DUMPABLE, 0);
    take_default_action(signal);
  }
  return exit_status;
}

Result<Ending> supervise(std::span<char*> own_words, std::span<char*> command,
                         const Variables& variables, const Supervision& supervision) {
  const pid_t child = TRY(start(command, variables));
  release_descriptors(variables);
  return Relay(child, own_words).run(supervision);
}

} // namespace jitstash
