// Reading and changing attributes.
#pragma once

#include "server.h"

#include <sys/statvfs.h>

namespace simfs {

inline void reply_attributes(fuse_req_t request, Inode& inode) {
  std::unique_lock guard(mount.mutex);
  if (!inode.attributes) inode.attributes = inode.fd.stat();
  const Stat status = *inode.attributes;
  const double remaining = std::max(0.0, inode.attributes_expire - now());
  guard.unlock();
  fuse_reply_attr(request, &status, remaining);
}

/// FUSE asks again after each read, write or change; NFS got those attributes with the reply. So
/// only a request after the timeout is a round trip.
inline void op_getattr(fuse_req_t request, fuse_ino_t id, fuse_file_info* /*unused*/) {
  Inode& inode = inode_of(id);
  std::unique_lock guard(mount.mutex);
  const bool expired = now() >= inode.attributes_expire;
  guard.unlock();
  if (expired) serve(request, inode, "getattr");
  reply_attributes(request, inode);
}

inline void op_setattr(fuse_req_t request, fuse_ino_t id, Stat* wanted, int fields,
                       fuse_file_info* /*unused*/) {
  Inode& inode = inode_of(id);
  serve(request, inode, "setattr", k_changes);
  const auto has = [&](int field) { return (fields & field) != 0; };
  const auto time = [&](int set, int set_to_now, timespec value) {
    if (has(set_to_now)) return timespec{0, UTIME_NOW};
    return has(set) ? value : timespec{0, UTIME_OMIT};
  };
  const std::string path = inode.fd.path();
  if (has(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)) {
    check(fchownat(inode.fd.get(), "", has(FUSE_SET_ATTR_UID) ? wanted->st_uid : -1,
                   has(FUSE_SET_ATTR_GID) ? wanted->st_gid : -1, AT_EMPTY_PATH));
  }
  if (has(FUSE_SET_ATTR_MODE)) check(chmod(path.c_str(), wanted->st_mode));
  if (has(FUSE_SET_ATTR_SIZE)) check(truncate(path.c_str(), wanted->st_size));
  if (has(FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)) {
    const std::array times{time(FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim),
                           time(FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim)};
    check(utimensat(inode.fd.get(), "", times.data(), AT_EMPTY_PATH));
  }
  drop_attributes(inode);
  reply_attributes(request, inode);
}

inline void op_statfs(fuse_req_t request, fuse_ino_t id) {
  Inode& inode = inode_of(id);
  serve(request, inode, "statfs");
  struct statvfs status{};
  check(fstatvfs(inode.fd.get(), &status));
  fuse_reply_statfs(request, &status);
}

} // namespace simfs
