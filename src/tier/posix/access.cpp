#include "tier/posix/access.h"

#include "os/files.h"

#include <sys/stat.h>
#include <unistd.h>

namespace jitstash {
namespace {

/// Makes the tier's parent, such that whoever may use the tier can make it again after a purge.
Result<void> ensure_parent(const File& top, const std::string& path, TierAccess access) {
  if (top.directory(path, Links::follow)) return {};
  const File parent = TRY(ensure_path(top, path, k_tier_directory_mode, Parents::common));
  if (TRY(parent.status()).owner != geteuid()) return {};
  if (access.kind == TierAccess::Kind::shared) return set_access(parent, access);
  TRY(parent.set_group(access.group));
  return parent.set_mode(S_ISVTX | S_ISGID | S_IWGRP | k_tier_directory_mode);
}

} // namespace

Result<File> ensure_tier(FileSystem& file_system, const std::string& path, TierAccess access) {
  const File top = file_system.top();
  if (access.kind == TierAccess::Kind::owner)
    return ensure_path(top, path, S_IRWXU, Parents::common);

  auto existing = top.directory(path, Links::follow);
  if (!failed_as(existing, ErrorKind::missing)) return existing;
  TRY(ensure_parent(top, parent_of(path), access));
  // The tier gets its name last, or a job that is killed here would shut all other users out for
  // good.
  const std::string unfinished = parent_of(path) + "/." + random_name() + ".tmp";
  const auto made = ensure_directory(top, unfinished, S_IRWXU).and_then([&](const File& directory) {
    return set_access(directory, access)
        .and_then([&] { return ensure_format_directory(directory); })
        .and_then([&](const File&) { return top.rename(unfinished, path); });
  });
  if (!made) remove_tree(top, unfinished);
  existing = top.directory(path, Links::follow); // Another user may have been first.
  if (!existing && !made) return Failure(made.error());
  return existing;
}

Result<void> set_access(const File& directory, TierAccess access) {
  if (access.kind == TierAccess::Kind::owner) return directory.set_mode(S_IRWXU);
  if (access.kind == TierAccess::Kind::shared) return directory.set_mode(S_ISVTX | ACCESSPERMS);
  TRY(directory.set_group(access.group));
  return directory.set_mode(S_ISVTX | S_ISGID | S_IRWXU | S_IRWXG);
}

Result<File> ensure_format_directory(const File& root) {
  const mode_t open_to = TRY(root.status()).mode & (S_IWGRP | S_IWOTH);
  return ensure_directory(root, k_format_directory,
                          k_tier_directory_mode | (open_to != 0 ? open_to | S_ISVTX : 0));
}

bool is_promoted(const File& root) {
  const bool is_sticky = (root.status().value_or(FileStatus{}).mode & S_ISVTX) != 0;
  return !is_sticky && root.status(k_promoted_marker);
}

} // namespace jitstash
