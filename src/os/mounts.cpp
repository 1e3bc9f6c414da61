#include "os/mounts.h"

#include "os/files.h"
#include "util/quantity.h"
#include "util/text.h"

#include <sys/sysmacros.h>

#include <algorithm>

namespace jitstash {
namespace {

/// The kernel writes these four characters of a path in octal; see proc(5).
std::string unescape_mount_path(std::string path) {
  for (const auto& [escaped, plain] : {std::pair{"\\040", " "}, std::pair{"\\011", "\t"},
                                       std::pair{"\\012", "\n"}, std::pair{"\\134", "\\"}}) {
    if (path.find('\\') != std::string::npos) path = replace_all(path, escaped, plain);
  }
  return path;
}

} // namespace

bool Mount::is_image() const {
  return type == "overlay" || type == "squashfs" || type == "erofs" ||
         type.starts_with("fuse.squashfuse") || type == "fuse.fuse-overlayfs" ||
         type == "fuse.fuse2fs" || type == "fuse.ext4";
}

std::vector<Mount> read_mounts(FileSystem& file_system) {
  constexpr std::ptrdiff_t k_fixed_fields = 6;
  std::vector<Mount> mounts;
  for (const auto& line : split(read_system_file(file_system, "/proc/self/mountinfo"), '\n')) {
    const auto fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < k_fixed_fields || fields.end() - dash < 2) continue;
    const std::string_view numbers = fields[2];
    mounts.push_back({makedev(leading_number<unsigned>(numbers),
                              leading_number<unsigned>(numbers.substr(numbers.find(':') + 1))),
                      unescape_mount_path(fields[3]), unescape_mount_path(fields[4]), dash[1]});
  }
  return mounts;
}

const Mount* mount_of(const std::vector<Mount>& mounts, dev_t device) {
  const auto found = std::ranges::find(mounts, device, &Mount::device);
  return found != mounts.end() ? &*found : nullptr;
}

const Mount* mount_holding(const std::vector<Mount>& mounts, const std::string& path) {
  const Mount* holder = nullptr;
  for (const Mount& mount : mounts) {
    const bool holds = mount.point == "/" || (path + '/').starts_with(mount.point + '/');
    if (holds && (holder == nullptr || mount.point.size() >= holder->point.size())) holder = &mount;
  }
  return holder;
}

} // namespace jitstash
