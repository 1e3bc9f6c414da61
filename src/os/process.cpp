#include "os/process.h"

#include "os/files.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

namespace jitstash {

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

bool is_stopped(FileSystem& file_system, pid_t process) {
  const auto status = ProcessStatus::of(file_system, std::to_string(process));
  return status && (status->state == 'T' || status->state == 't');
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
