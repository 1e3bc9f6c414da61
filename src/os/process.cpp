#include "os/process.h"

#include "os/files.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>

namespace jitstash {
namespace {

constinit std::atomic<pid_t> g_this_process = 0;
const bool k_forks_are_seen = pthread_atfork(nullptr, nullptr, [] { g_this_process = 0; }) == 0;

} // namespace

std::optional<ProcessStatus> ProcessStatus::of(FileSystem& file_system, std::string_view process) {
  // The fields are counted from the one after the program's name, which may hold any character.
  constexpr std::size_t k_parent_field = 1;
  constexpr std::size_t k_flags_field = 6;
  constexpr std::size_t k_start_field = 19;
  constexpr unsigned k_forked_without_exec = 0x40; // The kernel calls it PF_FORKNOEXEC.

  const std::string text = read_system_file(file_system, fmt::format("/proc/{}/stat", process));
  const auto fields = split(text.substr(text.rfind(')') + 1), ' ');
  if (fields.size() <= k_start_field) return std::nullopt;
  return ProcessStatus{leading_number<pid_t>(text), leading_number<pid_t>(fields[k_parent_field]),
                       fields.front().front(),
                       (leading_number<unsigned>(fields[k_flags_field]) & k_forked_without_exec) !=
                           0,
                       leading_number<std::uint64_t>(fields[k_start_field])};
}

pid_t this_process() {
  if (!k_forks_are_seen) return getpid();
  if (g_this_process == 0) g_this_process = getpid();
  return g_this_process;
}

bool is_stopped(FileSystem& file_system, pid_t process) {
  const auto status = ProcessStatus::of(file_system, std::to_string(process));
  return status && (status->state == 'T' || status->state == 't');
}

namespace {

/// Matches names such as python, python3.13 and python3.13t.
bool is_python(std::string_view name) {
  if (!name.starts_with(k_bare_python)) return false;
  name.remove_prefix(k_bare_python.size());
  const std::size_t suffix = name.find_first_not_of("0123456789.");
  return suffix == std::string_view::npos || (suffix > 0 && suffix + 1 == name.size());
}

} // namespace

std::string program_name(const std::vector<std::string>& words) {
  const auto base_name = [](const std::string& path) {
    const auto parts = split(path, '/');
    return parts.empty() ? path : parts.back();
  };
  if (words.empty()) return {};
  if (!is_python(base_name(words[0]))) return base_name(words[0]);
  for (std::size_t i = 1; i < words.size() && words[i] != "-"; ++i) {
    const std::string& word = words[i];
    if (!word.starts_with('-')) return base_name(word);
    if (word == "--check-hash-based-pycs") ++i;
    // These four take a value, which is the rest of the word or else the next one.
    const std::size_t option = word.starts_with("--") ? word.size() : word.find_first_of("cmWX");
    if (option >= word.size()) continue;
    if (word[option] == 'c') break;
    std::string value = word.substr(option + 1);
    if (value.empty() && ++i < words.size()) value = words[i];
    if (word[option] == 'm') return "python -m " + value;
  }
  return std::string(k_bare_python);
}

std::string name_of_this_program(FileSystem& file_system) {
  auto words = split(read_system_file(file_system, "/proc/self/cmdline"), '\0');
  // A program can replace its first word by any text, such as its whole command line.
  if (words.empty()) words.emplace_back();
  words[0] = file_system.top().link_target("/proc/self/exe").value_or("");
  return program_name(words);
}

Duration age_of_this_process(FileSystem& file_system) {
  const auto status = ProcessStatus::of(file_system, "self");
  timespec since_boot{};
  if (!status || clock_gettime(CLOCK_BOOTTIME, &since_boot) != 0) return {};
  const Duration started = from_seconds(static_cast<double>(status->start_ticks) /
                                        static_cast<double>(sysconf(_SC_CLK_TCK)));
  const Duration now = std::chrono::seconds(since_boot.tv_sec) + Duration(since_boot.tv_nsec);
  return std::max(Duration::zero(), now - started);
}

} // namespace jitstash
