// Looking up, making, renaming and removing names.
#pragma once

#include "server.h"

#include <climits>
#include <cstdio>

namespace simfs {

/// Hands the kernel one reference to `fd`, a child of `parent`. The caller holds the mutex.
inline fuse_entry_param adopt(Inode& parent, const char* name, Descriptor fd) {
  fuse_entry_param entry{};
  entry.attr = fd.stat();
  Inode& inode = mount.inodes[entry.attr.st_ino];
  if (inode.references++ == 0) {
    inode.fd = std::move(fd);
    inode.number = entry.attr.st_ino;
    inode.area = &parent == &mount.root ? name : parent.area;
  }
  inode.removed_here = false;
  observe(inode, entry.attr);
  parent.missing_until.erase(name);
  entry.ino = reinterpret_cast<fuse_ino_t>(&inode);
  entry.attr_timeout = k_cache_seconds;
  entry.entry_timeout = k_cache_seconds;
  return entry;
}

inline std::optional<fuse_entry_param> find_child(Inode& parent, const char* name) {
  const std::scoped_lock guard(mount.mutex);
  const int fd = openat(parent.fd.get(), name, O_PATH | O_NOFOLLOW);
  if (fd >= 0 || errno != ENOENT) return adopt(parent, name, Descriptor(fd));
  parent.missing_until[name] = now() + k_cache_seconds;
  return std::nullopt;
}

inline void reply_child(fuse_req_t request, Inode& parent, const char* name) {
  const auto entry = find_child(parent, name);
  if (!entry) throw Failure(ENOENT);
  fuse_reply_entry(request, &*entry);
}

/// Negative entries live here and not in the kernel, because NFS drops them as soon as any reply
/// shows that their directory has changed.
inline bool known_missing(const Inode& parent, const char* name) {
  const std::scoped_lock guard(mount.mutex);
  const auto found = parent.missing_until.find(name);
  return found != parent.missing_until.end() && now() < found->second;
}

inline void op_lookup(fuse_req_t request, fuse_ino_t dir, const char* name) {
  Inode& parent = inode_of(dir);
  if (known_missing(parent, name)) throw Failure(ENOENT);
  serve(request, parent, "lookup");
  reply_child(request, parent, name);
}

inline void op_forget(fuse_req_t request, fuse_ino_t id, uint64_t references) {
  if (id != FUSE_ROOT_ID) {
    const std::scoped_lock guard(mount.mutex);
    Inode& inode = inode_of(id);
    const ino_t number = inode.number;
    inode.references -= references;
    if (inode.references == 0) mount.inodes.erase(number);
  }
  fuse_reply_none(request);
}

/// Runs `change` on `name` as the caller. A node's own change leaves its other negative entries.
template <class Change>
void change_directory(fuse_req_t request, Inode& parent, const char* name, Change change) {
  const AsCaller caller(request);
  const std::scoped_lock guard(mount.mutex);
  observe(parent, parent.fd.stat());
  parent.missing_until.erase(name);
  check(change(parent.fd.get()));
  parent.attributes = parent.fd.stat();
  parent.at_last_round_trip = version_of(*parent.attributes);
}

inline Faults serve_creation(fuse_req_t request, Inode& parent, const char* kind) {
  Faults faults = serve(request, parent, kind, k_changes);
  if (faults.contains("quota-files")) throw Failure(EDQUOT);
  return faults;
}

inline void op_mkdir(fuse_req_t request, fuse_ino_t dir, const char* name, mode_t mode) {
  Inode& parent = inode_of(dir);
  const Faults faults = serve_creation(request, parent, "mkdir");
  if (faults.contains("quota")) throw Failure(EDQUOT);
  change_directory(request, parent, name, [&](int at) { return mkdirat(at, name, mode); });
  count(parent, "new_dirs");
  reply_child(request, parent, name);
}

inline void op_symlink(fuse_req_t request, const char* target, fuse_ino_t dir, const char* name) {
  Inode& parent = inode_of(dir);
  serve_creation(request, parent, "symlink");
  change_directory(request, parent, name, [&](int at) { return symlinkat(target, at, name); });
  count(parent, "new_files");
  reply_child(request, parent, name);
}

inline void op_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t dir, const char* name) {
  const Inode& inode = inode_of(id);
  Inode& parent = inode_of(dir);
  if (inode.area != parent.area) throw Failure(EXDEV);
  serve(request, parent, "link", k_changes);
  change_directory(request, parent, name, [&](int at) {
    return linkat(AT_FDCWD, inode.fd.path().c_str(), at, name, AT_SYMLINK_FOLLOW);
  });
  reply_child(request, parent, name);
}

/// A file that this node itself removes stays usable here while it is open. The caller holds the
/// mutex.
template <class Removal> int remove_name(int at, const char* name, Removal removal) {
  Stat status{};
  const bool existed = fstatat(at, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
  const int result = check(removal());
  const auto victim = mount.inodes.find(status.st_ino);
  if (existed && victim != mount.inodes.end()) {
    victim->second.removed_here = status.st_nlink == 1 || S_ISDIR(status.st_mode);
    victim->second.attributes.reset();
  }
  return result;
}

template <int Flags> void op_remove(fuse_req_t request, fuse_ino_t dir, const char* name) {
  Inode& parent = inode_of(dir);
  serve(request, parent, Flags == AT_REMOVEDIR ? "rmdir" : "unlink", k_changes);
  change_directory(request, parent, name, [&](int at) {
    return remove_name(at, name, [&] { return unlinkat(at, name, Flags); });
  });
  fuse_reply_err(request, 0);
}

inline void op_rename(fuse_req_t request, fuse_ino_t from_dir, const char* from, fuse_ino_t to_dir,
                      const char* to, unsigned flags) {
  Inode& source = inode_of(from_dir);
  Inode& target = inode_of(to_dir);
  if (source.area != target.area) throw Failure(EXDEV);
  if (flags != 0) throw Failure(EINVAL); // NFS has none of renameat2's flags.
  serve(request, target, "rename", k_changes);
  change_directory(request, target, to, [&](int at) {
    return remove_name(at, to, [&] { return renameat(source.fd.get(), from, at, to); });
  });
  drop_attributes(source);
  fuse_reply_err(request, 0);
}

inline void op_readlink(fuse_req_t request, fuse_ino_t id) {
  Inode& inode = inode_of(id);
  serve(request, inode, "readlink");
  std::array<char, PATH_MAX + 1> target{};
  check(readlinkat(inode.fd.get(), "", target.data(), PATH_MAX));
  fuse_reply_readlink(request, target.data());
}

} // namespace simfs
