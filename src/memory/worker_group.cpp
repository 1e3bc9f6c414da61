#include "memory/worker_group.h"

#include "util/bytes.h"
#include "util/hash.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace jitstash::memory {
namespace {

// Counted from the field after the program's name, in proc(5).
constexpr std::size_t k_parent_field = 1;
constexpr std::size_t k_flags_field = 6;
constexpr std::size_t k_birth_field = 19;
constexpr unsigned k_forked_without_exec = 0x40; // PF_FORKNOEXEC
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
  const auto read = [&](const char* name) {
    const auto file = top.open_to_read(fmt::format("/proc/{}/{}", id, name));
    return file ? file->read_to_end(k_mib).value_or("") : "";
  };
  const std::string status = read("stat");
  const auto fields = split(status.substr(status.rfind(')') + 1), ' ');
  if (fields.size() <= k_birth_field) return std::nullopt;
  const auto is_of_worker = [](const std::string& argument) {
    return std::ranges::any_of(k_worker_arguments,
                               [&](std::string_view start) { return argument.starts_with(start); });
  };
  return GroupMember{status.substr(0, status.find(' ')),
                     fields[k_parent_field],
                     fields[k_birth_field],
                     top.link_target(fmt::format("/proc/{}/exe", id)).value_or(""),
                     (leading_number<unsigned>(fields[k_flags_field]) & k_forked_without_exec) != 0,
                     std::ranges::any_of(split(read("cmdline"), '\0'), is_of_worker)};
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
