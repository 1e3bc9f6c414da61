// Opening, reading, writing and closing files.
#pragma once

#include "names.h"

#include <memory>
#include <vector>

namespace simfs {

/// NFS calls this wsize.
constexpr size_t k_bytes_per_write = 1 << 20;
/// The kernel calls this __FMODE_EXEC.
constexpr int k_opened_by_exec = 040;

/// O_APPEND is left out on purpose: an NFS client appends at the size it last saw.
inline int server_flags(int flags) { return flags & (O_ACCMODE | O_TRUNC | O_EXCL); }

/// Cached pages survive an open only if the file has not changed, as in close-to-open consistency.
inline void attach(Inode& inode, Descriptor fd, fuse_file_info* info) {
  const Version version = version_of(fd.stat());
  const bool writable = (info->flags & O_ACCMODE) != O_RDONLY;
  info->fh = reinterpret_cast<uint64_t>(new OpenFile{std::move(fd), writable});
  const std::scoped_lock guard(mount.mutex);
  info->keep_cache = std::exchange(inode.in_page_cache, version) == version ? 1 : 0;
  inode.attributes.reset();
}

inline void op_open(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  Inode& inode = inode_of(id);
  serve(request, inode, "open", (info->flags & (O_ACCMODE | O_TRUNC)) != 0 ? k_changes : 0);
  std::optional<AsCaller> caller;
  if ((info->flags & k_opened_by_exec) == 0) caller.emplace(request);
  attach(inode, inode.fd.reopen(server_flags(info->flags)), info);
  fuse_lowlevel_notify_inval_inode(mount.session, id, -1, 0); // This drops only the attributes.
  fuse_reply_open(request, info);
}

inline void op_create(fuse_req_t request, fuse_ino_t dir, const char* name, mode_t mode,
                      fuse_file_info* info) {
  Inode& parent = inode_of(dir);
  serve_creation(request, parent, "create");
  Descriptor fd;
  change_directory(request, parent, name, [&](int at) {
    fd = Descriptor(openat(at, name, server_flags(info->flags) | O_CREAT | O_NOFOLLOW, mode));
    return 0;
  });
  count(parent, "new_files");
  std::unique_lock guard(mount.mutex);
  const fuse_entry_param entry = adopt(parent, name, fd.reopen(O_PATH));
  guard.unlock();
  attach(inode_of(entry.ino), std::move(fd), info);
  fuse_reply_create(request, &entry, info);
}

inline void op_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    fuse_file_info* info) {
  Inode& inode = inode_of(id);
  serve(request, inode, "read", k_moves_data);
  std::vector<char> data(size);
  const size_t got = check(pread(file_of(info).fd.get(), data.data(), size, offset));
  fuse_reply_buf(request, data.data(), got);
}

inline void op_write(fuse_req_t request, fuse_ino_t id, const char* data, size_t size, off_t offset,
                     fuse_file_info* info) {
  Inode& inode = inode_of(id);
  const size_t filled = file_of(info).unsynced_bytes.fetch_add(size) % k_bytes_per_write;
  const unsigned batch = filled > 0 && filled + size <= k_bytes_per_write ? k_already_counted : 0;
  const Faults faults = serve(request, inode, "write", k_moves_data | k_changes | batch);
  if (faults.contains("quota")) throw Failure(EDQUOT);
  if (!faults.contains("quota-close")) {
    size = check(pwrite(file_of(info).fd.get(), data, size, offset));
    count(inode, "write_bytes", size);
    drop_attributes(inode);
  } else { // The write seems to work, but its data is lost.
    file_of(info).deferred_error = EDQUOT;
    const std::scoped_lock guard(mount.mutex);
    inode.in_page_cache = {};
  }
  fuse_reply_write(request, size);
}

inline void reply_deferred_error(fuse_req_t request, OpenFile& file) {
  if (const int code = file.deferred_error.exchange(0)) throw Failure(code);
  fuse_reply_err(request, 0);
}

inline void op_fsync(fuse_req_t request, fuse_ino_t id, int /*unused*/, fuse_file_info* info) {
  serve(request, inode_of(id), "fsync", k_moves_data);
  file_of(info).unsynced_bytes = 0;
  reply_deferred_error(request, file_of(info));
}

inline void op_flush(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  Inode& inode = inode_of(id);
  std::unique_lock guard(mount.mutex);
  inode.locks_by_owner.erase(info->lock_owner);
  guard.unlock();
  reply_deferred_error(request, file_of(info));
}

inline void op_release(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  Inode& inode = inode_of(id);
  const std::unique_ptr<OpenFile> file(&file_of(info));
  const std::scoped_lock guard(mount.mutex);
  std::erase_if(inode.locks_by_owner,
                [&](auto& held) { return held.second.taken_through == file.get(); });
  fuse_reply_err(request, 0);
}

} // namespace simfs
