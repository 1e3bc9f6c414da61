#include "memory/worker_group.h"

#include "os/files.h"
#include "os/process.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace jitstash::memory {
namespace {

constexpr std::size_t k_most_generations = 64;

/// How an argument of a worker's interpreter starts.
constexpr std::array<std::string_view, 4> k_worker_arguments{
    "--multiprocessing-fork", "from multiprocessing.forkserver import",
    "joblib.externals.loky.backend.popen_loky_posix", "loky.backend.popen_loky_posix"};

struct GroupMember {
  std::string id;
  std::string parent;
  std::string program;
  bool forked = false;
  bool spawned = false;

  /// An orphan's parent is init or the launcher, whose other children are unrelated.
  [[nodiscard]] bool works_for(const GroupMember& other) const {
    return (forked || spawned) && program == other.program;
  }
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
  return GroupMember{std::to_string(status->id), std::to_string(status->parent),
                     top.link_target(fmt::format("/proc/{}/exe", id)).value_or(""),
                     status->forked_without_exec,
                     std::ranges::any_of(split(arguments, '\0'), is_of_worker)};
}

} // namespace

std::vector<std::string> lineage_in_group(FileSystem& file_system) {
  const File top = file_system.top();
  std::vector<std::string> lineage;
  for (auto member = look_up(top, "self"); member && lineage.size() < k_most_generations;) {
    lineage.insert(lineage.begin(), member->id);
    auto parent = look_up(top, member->parent);
    member = parent && member->works_for(*parent) ? std::move(parent) : std::nullopt;
  }
  return lineage;
}

std::vector<std::string> workers_below(FileSystem& file_system, const std::string& head) {
  const File top = file_system.top();
  std::multimap<std::string, std::string> children;
  for (const auto& id : top.list("/proc").value_or(std::vector<std::string>{})) {
    const auto status =
        leading_number<pid_t>(id) > 0 ? ProcessStatus::of(file_system, id) : std::nullopt;
    if (status) children.emplace(std::to_string(status->parent), id);
  }
  std::vector<std::string> members{head};
  for (std::size_t next = 0; next < members.size(); ++next) {
    const auto parent = look_up(top, members[next]);
    while (parent) {
      const auto entry = children.extract(parent->id);
      if (!entry) break;
      const auto child = look_up(top, entry.mapped());
      if (child && child->works_for(*parent)) members.push_back(child->id);
    }
  }
  members.erase(members.begin());
  return members;
}

} // namespace jitstash::memory
