#include "launcher/signal_probe.h"

#include "util/time.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <vector>

namespace jitstash {
namespace {

using std::chrono::milliseconds;

// Slurm signals a job's processes one after another.
constexpr milliseconds k_time_to_arrive{50};
// The launcher never asks about a signal that merged with one it already had pending.
constexpr milliseconds k_time_to_be_asked{1000};
constexpr milliseconds k_time_to_answer{1000};

struct Question {
  std::uint32_t number;
  int signal;
  pid_t sender;
  int answer;
};

struct SeenSignal {
  int signal;
  pid_t sender;
  Deadline expires;
};

bool wait_for_input(int descriptor, Deadline deadline) {
  const auto left = std::chrono::ceil<milliseconds>(time_left(deadline));
  pollfd wanted{descriptor, POLLIN, 0};
  return poll(&wanted, 1, static_cast<int>(std::max(left, milliseconds(0)).count())) > 0;
}

class Watch {
public:
  explicit Watch(int socket) : m_socket(socket) {
    sigset_t all;
    sigfillset(&all);
    m_signals = signalfd(-1, &all, SFD_NONBLOCK);
  }

  void serve() {
    while (true) {
      std::array<pollfd, 2> inputs{{{m_signals, POLLIN, 0}, {m_socket, POLLIN, 0}}};
      poll(inputs.data(), inputs.size(), -1);
      collect();
      if (inputs[1].revents == 0) continue;
      Question question{};
      if (recv(m_socket, &question, sizeof question, 0) != sizeof question) return;
      question.answer = await(question) ? 1 : 0;
      send(m_socket, &question, sizeof question, MSG_NOSIGNAL);
    }
  }

private:
  void collect() {
    std::erase_if(m_seen, [](const SeenSignal& seen) { return has_passed(seen.expires); });
    for (signalfd_siginfo info{}; read(m_signals, &info, sizeof info) == sizeof info;) {
      m_seen.push_back({static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid),
                        deadline_in(k_time_to_be_asked)});
    }
  }

  bool await(const Question& question) {
    for (const Deadline deadline = deadline_in(k_time_to_arrive);; collect()) {
      const auto match = std::ranges::find_if(m_seen, [&](const SeenSignal& seen) {
        return seen.signal == question.signal && seen.sender == question.sender;
      });
      if (match != m_seen.end()) {
        m_seen.erase(match);
        return true;
      }
      if (has_passed(deadline) || !wait_for_input(m_signals, deadline)) return false;
    }
  }

  int m_socket;
  int m_signals;
  std::vector<SeenSignal> m_seen;
};

} // namespace

SignalProbe::SignalProbe(std::span<char*> own_words) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  m_process = fork();
  if (m_process == 0) {
    prctl(PR_SET_NAME, "signal-witness");
    for (char* word : own_words) std::memset(word, 0, std::strlen(word));
    close(ends[0]);
    // It returns when the launcher's end closes, as it does if the launcher is killed.
    Watch(ends[1]).serve();
    _exit(0);
  }
  close(ends[1]);
  m_socket = ends[0];
}

SignalProbe::~SignalProbe() {
  if (m_socket >= 0) close(m_socket);
  if (m_process <= 0) return;
  kill(m_process, SIGKILL);
  waitpid(m_process, nullptr, 0);
}

bool SignalProbe::also_got(int signal, pid_t sender) {
  const Question asked{++m_questions, signal, sender, 0};
  if (m_process <= 0 || send(m_socket, &asked, sizeof asked, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
    return false;
  }
  const Deadline deadline = deadline_in(k_time_to_answer);
  Question reply{};
  while (wait_for_input(m_socket, deadline) &&
         recv(m_socket, &reply, sizeof reply, 0) == sizeof reply) {
    if (reply.number == asked.number) return reply.answer != 0;
  }
  return false; // Passing a signal on twice is better than losing it.
}

} // namespace jitstash
