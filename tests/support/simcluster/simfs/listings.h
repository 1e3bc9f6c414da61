// Listing directories.
#pragma once

#include "names.h"

#include <dirent.h>

#include <memory>
#include <vector>

namespace simfs {

/// About so many fit a READDIRPLUS reply of 32 KiB.
constexpr size_t k_entries_per_readdir = 128;

struct OpenDir {
  std::vector<std::string> names;
};

inline void op_opendir(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  serve(request, inode_of(id), "opendir");
  info->fh = reinterpret_cast<uint64_t>(new OpenDir);
  fuse_reply_open(request, info);
}

inline std::vector<std::string> list_names(fuse_req_t request, Inode& dir) {
  serve(request, dir, "readdir");
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(dir.fd.path().c_str()), closedir);
  if (!stream) throw Failure(errno);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(stream.get())) {
    names.emplace_back(entry->d_name);
    if (names.size() % k_entries_per_readdir == 0) serve(request, dir, "readdir");
  }
  return names;
}

/// A listing brings each entry's attributes along, as long as descriptors are plentiful.
inline std::optional<fuse_entry_param> listed_entry(Inode& dir, const std::string& name) {
  std::unique_lock guard(mount.mutex);
  const bool prefetch = mount.inodes.size() < mount.prefetch_limit && name != "." && name != "..";
  guard.unlock();
  if (prefetch) return find_child(dir, name.c_str());
  fuse_entry_param entry{};
  if (fstatat(dir.fd.get(), name.c_str(), &entry.attr, AT_SYMLINK_NOFOLLOW) < 0) return {};
  return entry;
}

inline void op_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                           fuse_file_info* info) {
  Inode& dir = inode_of(id);
  auto& names = from_handle<OpenDir>(info->fh)->names;
  if (offset == 0) names = list_names(request, dir);
  std::vector<char> reply(size);
  size_t used = 0;
  for (off_t i = offset; i < std::ssize(names); ++i) {
    const char* name = names[i].c_str();
    if (used + fuse_add_direntry_plus(request, nullptr, 0, name, nullptr, 0) > size) break;
    if (const auto entry = listed_entry(dir, names[i])) {
      used += fuse_add_direntry_plus(request, &reply[used], size - used, name, &*entry, i + 1);
    }
  }
  fuse_reply_buf(request, reply.data(), used);
}

inline void op_releasedir(fuse_req_t request, fuse_ino_t /*unused*/, fuse_file_info* info) {
  delete from_handle<OpenDir>(info->fh);
  fuse_reply_err(request, 0);
}

} // namespace simfs
