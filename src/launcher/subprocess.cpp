#include "launcher/subprocess.h"

#include "util/bytes.h"
#include "util/text.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace jitstash {
namespace {

constexpr std::size_t k_most_output = 64 * k_kib;
constexpr int k_milliseconds_between_looks = 20;

std::vector<std::string> assignments_of(const Variables& variables) {
  std::vector<std::string> assignments;
  assignments.reserve(variables.size());
  for (const auto& [name, value] : variables) {
    assignments.emplace_back(name).append("=").append(value);
  }
  return assignments;
}

Result<pid_t> spawn_into(int output, const std::vector<std::string>& words,
                         const Variables& variables) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int code = posix_spawnp(&child, words.front().c_str(), &actions, nullptr,
                                ExecArray(words).data(), ExecArray(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return fail_with_errno(code, words.front());
  return child;
}

/// Collects the child's output, and returns its status, or nothing at the deadline.
std::optional<int> gather(pid_t child, int input, std::string& output, Deadline deadline) {
  pollfd watched{input, POLLIN, 0};
  std::array<char, 4 * k_kib> buffer{};
  std::optional<int> ended;
  while (!has_passed(deadline)) {
    if (poll(&watched, 1, ended ? 0 : k_milliseconds_between_looks) > 0) {
      const auto got = read(input, buffer.data(), buffer.size());
      if (got <= 0) watched.fd = -1;
      if (got > 0 && output.size() < k_most_output) {
        output.append(buffer.data(), static_cast<std::size_t>(got));
      }
    } else if (ended) {
      break;
    } else if (int status = 0; waitpid(child, &status, WNOHANG) == child) {
      ended = status;
    }
  }
  return ended;
}

/// The wait is short, since a child that is stuck in the kernel, as on a hung file system, never
/// ends.
void kill_and_reap(pid_t child) {
  kill(child, SIGKILL);
  const Deadline deadline = deadline_in(std::chrono::seconds(1));
  while (waitpid(child, nullptr, WNOHANG) == 0 && !has_passed(deadline)) {
    poll(nullptr, 0, k_milliseconds_between_looks);
  }
}

} // namespace

ExecArray::ExecArray(const Variables& variables) : ExecArray(assignments_of(variables)) {}

ExecArray::ExecArray(std::vector<std::string> words) : m_words(std::move(words)) {
  for (auto& word : m_words) m_pointers.push_back(word.data());
  m_pointers.push_back(nullptr);
}

Result<std::string> run_helper(const std::vector<std::string>& words, const Variables& variables,
                               Deadline deadline) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_with_errno(errno, words.front());
  std::ignore = std::signal(SIGCHLD, SIG_DFL); // If it is ignored, the status is lost.
  const auto child = spawn_into(ends[1], words, variables);
  close(ends[1]);
  std::string output;
  const auto status = child ? gather(*child, ends[0], output, deadline) : std::nullopt;
  close(ends[0]);
  if (!child) return Failure(child.error());
  if (!status) {
    kill_and_reap(*child);
    return fail(ErrorKind::timeout, words.front(), "no answer in time");
  }
  if (*status == 0) return output;
  const auto lines = split(output, '\n');
  return fail(ErrorKind::system, words.front(),
              lines.empty() ? "it failed, and printed nothing" : lines.front());
}

} // namespace jitstash
