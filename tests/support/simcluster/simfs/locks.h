// Record locks and flock.
#pragma once

#include "server.h"

#include <sys/file.h>

namespace simfs {

inline void serve_lock(fuse_req_t request, Inode& inode) {
  if (faults_for(inode).contains("no-lock")) throw Failure(ENOLCK);
  serve(request, inode, "lock");
}

/// Each owner gets its own descriptor of the backing file, so the host's kernel settles conflicts.
inline int apply_lock(Inode& inode, const fuse_file_info* info, int command, struct flock& lock) {
  const std::scoped_lock guard(mount.mutex);
  if (!inode.locks_by_owner.contains(info->lock_owner)) {
    inode.locks_by_owner[info->lock_owner] = {inode.fd.reopen(O_RDWR), &file_of(info)};
  }
  lock.l_pid = 0;
  return fcntl(inode.locks_by_owner[info->lock_owner].fd.get(), command, &lock) < 0 ? errno : 0;
}

inline void op_getlk(fuse_req_t request, fuse_ino_t id, fuse_file_info* info, struct flock* lock) {
  Inode& inode = inode_of(id);
  serve_lock(request, inode);
  if (const int code = apply_lock(inode, info, F_OFD_GETLK, *lock)) throw Failure(code);
  lock->l_pid = 0;
  fuse_reply_lock(request, lock);
}

inline void op_setlk(fuse_req_t request, fuse_ino_t id, fuse_file_info* info, struct flock* lock,
                     int wait) {
  Inode& inode = inode_of(id);
  serve_lock(request, inode);
  while (const int code = apply_lock(inode, info, F_OFD_SETLK, *lock)) {
    if (code != EAGAIN || wait == 0) throw Failure(code);
    if (fuse_req_interrupted(request) != 0 || fuse_session_exited(mount.session) != 0)
      throw Failure(EINTR);
    std::this_thread::sleep_for(k_poll_interval);
  }
  if (lock->l_type != F_UNLCK) { // NFS forgets what it cached of a file whenever it gains a lock.
    drop_attributes(inode);
    fuse_lowlevel_notify_inval_inode(mount.session, id, 0, 0);
  }
  fuse_reply_err(request, 0);
}

/// NFS turns flock into a whole-file record lock, so an exclusive one needs a writable descriptor.
inline void op_flock(fuse_req_t request, fuse_ino_t id, fuse_file_info* info, int operation) {
  struct flock lock{};
  lock.l_type = F_UNLCK;
  if ((operation & LOCK_SH) != 0) lock.l_type = F_RDLCK;
  if ((operation & LOCK_EX) != 0) lock.l_type = F_WRLCK;
  if (lock.l_type == F_WRLCK && !file_of(info).writable) throw Failure(EBADF);
  op_setlk(request, id, info, &lock, (operation & LOCK_NB) == 0 ? 1 : 0);
}

} // namespace simfs
