#include "config/capacity.h"

#include "os/files.h"
#include "os/job.h"
#include "util/quantity.h"
#include "util/text.h"

#include <unistd.h>

#include <algorithm>

namespace jitstash {
namespace {

std::vector<std::string> lines_of(const File& top, const std::string& path) {
  return split(read_system_file(top.file_system(), path), '\n');
}

bool lists_memory(std::string_view controllers) {
  return std::ranges::count(split(controllers, ','), "memory") > 0;
}

/// Returns this process's place in the unified hierarchy, or else in version 1's for memory.
std::string own_cgroup(const File& top, const std::string& root, bool unified) {
  for (const auto& line : lines_of(top, root + "/proc/self/cgroup")) { // id:controllers:path
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (unified ? controllers.empty() : lists_memory(controllers)) return line.substr(second + 1);
  }
  return "";
}

/// Returns the lowest limit that can be read through one line of /proc/self/mountinfo.
std::uint64_t limit_below_mount(const File& top, const std::string& root, const std::string& line) {
  const auto fields = split(line, ' '); // id parent device subtree place ... - type source options
  if (fields.size() < 10) return k_unlimited;
  const std::string& type = fields[fields.size() - 3];
  const bool unified = type == "cgroup2";
  if (!unified && (type != "cgroup" || !lists_memory(fields.back()))) return k_unlimited;

  // In a container, only a subtree is mounted.
  const std::string subtree = fields[3] == "/" ? "" : fields[3];
  std::string path = own_cgroup(top, root, unified);
  path = (path + '/').starts_with(subtree + '/') ? path.substr(subtree.size()) : "";

  const std::string mount = root + fields[4];
  std::uint64_t lowest = k_unlimited;
  for (;; path = parent_of(path)) {
    for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
      const auto lines = lines_of(top, mount + path + name);
      const auto bytes =
          lines.empty() ? 0 : leading_number<std::uint64_t>(lines[0]); // "max" gives 0.
      if (bytes > 0) lowest = std::min(lowest, bytes);
    }
    if (path.size() <= 1) return lowest;
  }
}

} // namespace

std::uint64_t usable_memory(FileSystem& file_system, const std::string& root) {
  const File top = file_system.top();
  auto bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) *
               static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  for (const auto& line : lines_of(top, root + "/proc/self/mountinfo")) {
    bytes = std::min(bytes, limit_below_mount(top, root, line));
  }
  return bytes;
}

std::uint64_t limit_in_bytes(const MemoryLimit& limit, FileSystem& file_system,
                             const Environment& environment) {
  if (limit.bytes) return *limit.bytes;
  const double of_node = limit.share * static_cast<double>(usable_memory(file_system));
  return static_cast<std::uint64_t>(of_node / Job::detect(environment).ranks_on_node);
}

} // namespace jitstash
