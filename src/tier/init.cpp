#include "tier/init.h"

#include "os/files.h"
#include "tier/posix/access.h"

#include <fmt/format.h>

namespace jitstash {

Result<void> init_tier(FileSystem& file_system, const std::string& path, TierAccess access) {
  // Only the caller may write the parents, or else readers could not trust the tier's owner.
  best_effort(ensure_path(file_system.top(), parent_of(path), k_tier_directory_mode));
  const File root = TRY(ensure_tier(file_system, path, access));
  for (const auto& name : TRY(root.list())) {
    if (name == k_format_directory || name.starts_with(".purged")) continue;
    return fail(
        ErrorKind::invalid, path,
        fmt::format("it holds {}, which is not for others to write beside; name a new directory",
                    name));
  }
  TRY(set_access(root, access));
  return set_access(TRY(ensure_format_directory(root)), access);
}

} // namespace jitstash
