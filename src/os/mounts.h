#pragma once

#include "os/file_system.h"

namespace jitstash {

/// A Mount is one line of /proc/self/mountinfo. Reading that costs a file server nothing, while
/// statfs(2) is a request.
struct Mount {
  dev_t device = 0;
  std::string root;  ///< This directory of the file system is mounted. It is "/" unless bound.
  std::string point; ///< It is mounted here.
  std::string type;

  [[nodiscard]] bool is_nfs() const { return type == "nfs" || type == "nfs4"; }
  /// Returns whether it is a container's or an image's, whose files someone has packed.
  [[nodiscard]] bool is_image() const;
};

/// Returns this process's mounts, with later ones last. It returns none without /proc.
std::vector<Mount> read_mounts(FileSystem& file_system);

/// Returns a mount of the device, or null. The files of Btrfs have devices that no mount has.
const Mount* mount_of(const std::vector<Mount>& mounts, dev_t device);

/// Returns the mount in which a path without links lies, or null.
const Mount* mount_holding(const std::vector<Mount>& mounts, const std::string& path);

} // namespace jitstash
