// A round trip to the server, which is counted, delayed and exposed to faults.
#pragma once

#include "mount.h"

#include <sys/fsuid.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <set>
#include <thread>

namespace simfs {

using Faults = std::set<std::string>;

/// A hang ends after this, so that a broken test cannot block the machine for good.
constexpr double k_longest_hang_seconds = 120;

/// Each line of the file is "KIND AREA", with * for all areas. A change takes effect at once.
inline Faults faults_for(const Inode& inode) {
  Faults faults;
  std::ifstream file(mount.faults_file);
  for (std::string kind, area; file >> kind >> area;) {
    if (area == "*" || area == inode.area) faults.insert(kind);
  }
  return faults;
}

/// Whether the calling thread was killed or is exiting. As on a hard mount, a signal with a handler
/// does not count.
inline bool caller_is_dying(fuse_req_t request) {
  const pid_t thread = fuse_req_ctx(request)->pid;
  if (thread == 0) return false;
  std::ifstream status("/proc/" + std::to_string(thread) + "/status");
  bool has_memory = false;
  for (std::string line; std::getline(status, line);) {
    has_memory |= line.starts_with("VmSize:");
    const bool is_pending = line.starts_with("SigPnd:") || line.starts_with("ShdPnd:");
    const uint64_t signals = is_pending ? std::stoull(line.substr(7), nullptr, 16) : 0;
    if ((signals >> (SIGKILL - 1) & 1) != 0) return true;
  }
  return !has_memory;
}

/// Returns the faults that are in force once the server answers.
inline Faults wait_for_server(fuse_req_t request, const Inode& inode) {
  Faults faults = faults_for(inode);
  const double limit = now() + k_longest_hang_seconds;
  while (faults.contains("hang") && now() < limit) {
    if (caller_is_dying(request) || fuse_session_exited(mount.session) != 0) throw Failure(EINTR);
    std::this_thread::sleep_for(k_poll_interval);
    faults = faults_for(inode);
  }
  return faults;
}

/// After ESTALE the kernel walks a path once more, and so finds the file that replaced a cached
/// one. A program sees the error on a file that it has open.
inline void reject_if_stale(Inode& inode) {
  const std::scoped_lock guard(mount.mutex);
  const Stat status = inode.fd.stat();
  observe(inode, status);
  if (status.st_nlink == 0 && !inode.removed_here) throw Failure(ESTALE);
}

constexpr unsigned k_changes = 1;
constexpr unsigned k_moves_data = 2;
constexpr unsigned k_already_counted = 4;

/// Makes one round trip, and returns the faults that only the caller can apply.
inline Faults serve(fuse_req_t request, Inode& inode, const char* kind, unsigned traits = 0) {
  if (&inode == &mount.root) { // The root stands for a local directory that holds the mount points.
    if ((traits & k_changes) != 0) throw Failure(EACCES);
    return {};
  }
  if ((traits & k_already_counted) == 0) {
    count(inode, kind);
    std::this_thread::sleep_for(mount.latency);
  }
  Faults faults = wait_for_server(request, inode);
  if (faults.contains("eio")) throw Failure(EIO);
  if (faults.contains("eio-data") && (traits & k_moves_data) != 0) throw Failure(EIO);
  if (faults.contains("erofs") && (traits & k_changes) != 0) throw Failure(EROFS);
  reject_if_stale(inode);
  return faults;
}

/// Makes this thread act with the caller's ids, so that the backing file system checks permissions
/// and assigns owners as a server does.
class AsCaller {
public:
  explicit AsCaller(fuse_req_t request) {
    const fuse_ctx* caller = fuse_req_ctx(request);
    std::array<gid_t, 16> groups{}; // NFS sends no more than 16 either.
    const int capacity = static_cast<int>(groups.size());
    const int found = caller->uid == 0 ? 0 : fuse_req_getgroups(request, capacity, groups.data());
    become(caller->uid, caller->gid, std::clamp(found, 0, capacity), groups.data());
  }
  AsCaller(const AsCaller&) = delete;
  AsCaller& operator=(const AsCaller&) = delete;
  ~AsCaller() { become(0, 0, 0, nullptr); }

private:
  static void become(uid_t uid, gid_t gid, int group_count, const gid_t* groups) {
    syscall(SYS_setgroups, group_count, groups); // The C library's would change every thread.
    setfsgid(gid);
    setfsuid(uid);
  }
};

} // namespace simfs
