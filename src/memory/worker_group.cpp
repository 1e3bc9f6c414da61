#include "memory/worker_group.h"

#include "os/files.h"
#include "os/process.h"
#include "util/hash.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace jitstash::memory {
namespace {

constexpr int k_most_generations = 64;

/// How an argument of a worker's interpreter starts.
constexpr std::array<std::string_view, 4> k_worker_arguments{
    "--multiprocessing-fork", "from multiprocessing.forkserver import",
    "joblib.externals.loky.backend.popen_loky_posix", "loky.backend.popen_loky_posix"};

struct GroupMember {
  std::string id;
  std::string parent;
  std::string birth;
  std::string program;
  bool forked = false;
  bool spawned = false;
};

std::optional<GroupMember> look_up(const File& top, const std::string& id) {
  const auto status = ProcessStatus::of(top.file_system(), id);
  if (!status) return std::nullopt;
  const std::string arguments =
      read_system_file(top.file_system(), fmt::format("/proc/{}/cmdline", id));
  const auto is_of_worker = [](const std::string& argument) {
    return std::ranges::any_of(k_worker_arguments,
                               [&](std::string_view start) { return argument.starts_with(start); });
  };
  return GroupMember{std::to_string(status->id),
                     std::to_string(status->parent),
                     std::to_string(status->start_ticks),
                     top.link_target(fmt::format("/proc/{}/exe", id)).value_or(""),
                     status->forked_without_exec,
                     std::ranges::any_of(split(arguments, '\0'), is_of_worker)};
}

} // namespace

std::string worker_group_name(FileSystem& file_system) {
  const File top = file_system.top();
  auto head = look_up(top, "self");
  if (!head) return random_name();
  for (int step = 0; step < k_most_generations && (head->forked || head->spawned); ++step) {
    auto parent = look_up(top, head->parent);
    // An orphan's parent is init or the launcher, whose other children are unrelated.
    if (!parent || parent->program != head->program) break;
    head = std::move(parent);
  }
  // Containers can share /dev/shm and have the same process numbers.
  const std::string pid_namespace = top.link_target("/proc/self/ns/pid").value_or("");
  return fmt::format("{}-{}", head->id,
                     digest_of_parts({pid_namespace, head->birth}).hex().substr(16));
}

} // namespace jitstash::memory
