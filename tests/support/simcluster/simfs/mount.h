// What one node knows of the shared files.
#pragma once

#include "descriptor.h"

#include <fuse_lowlevel.h>

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

namespace simfs {

using Seconds = std::chrono::duration<double>;
using Version = std::tuple<time_t, long, off_t>;

/// Attributes and names are cached for so long that a test's counts do not depend on its speed.
constexpr double k_cache_seconds = 600;
constexpr Seconds k_poll_interval{0.01};

inline double now() { return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

inline Version version_of(const Stat& status) {
  return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec, status.st_size};
}

struct OpenFile {
  Descriptor fd;
  bool writable = false;
  std::atomic<int> deferred_error = 0;
  std::atomic<size_t> unsynced_bytes = 0;
};

struct LockHolder {
  Descriptor fd;
  const OpenFile* taken_through = nullptr;
};

struct Inode {
  Descriptor fd; ///< While this O_PATH descriptor is open, no other file gets the inode's number.
  ino_t number = 0;
  std::string area; ///< The root is in none.
  uint64_t references = 0;
  bool removed_here = false;
  double attributes_expire = 0;
  std::optional<Stat> attributes; ///< A change by this node clears them.
  Version at_last_round_trip;
  Version in_page_cache;
  std::map<std::string, double> missing_until;
  std::map<uint64_t, LockHolder> locks_by_owner;
};

struct Mount {
  std::string faults_file;
  Seconds latency{0};
  size_t prefetch_limit = 0;
  fuse_session* session = nullptr;
  Inode root;

  std::mutex mutex; ///< It guards the members below, and those of each Inode that change.
  std::map<ino_t, Inode> inodes;
  std::map<std::string, std::map<std::string, uint64_t>> counts; ///< The keys are area and kind.
};

inline Mount mount;

/// FUSE keeps our pointers as integers.
template <class T> T* from_handle(uint64_t handle) {
  return reinterpret_cast<T*>(handle); // NOLINT(performance-no-int-to-ptr)
}

inline Inode& inode_of(fuse_ino_t id) {
  return id == FUSE_ROOT_ID ? mount.root : *from_handle<Inode>(id);
}

inline OpenFile& file_of(const fuse_file_info* info) { return *from_handle<OpenFile>(info->fh); }

inline void count(const Inode& inode, const char* kind, uint64_t amount = 1) {
  const std::scoped_lock guard(mount.mutex);
  mount.counts[inode.area][kind] += amount;
}

/// Takes in the attributes that come with every NFS reply. The caller holds the mutex.
inline void observe(Inode& inode, const Stat& status) {
  if (inode.at_last_round_trip != version_of(status)) inode.missing_until.clear();
  inode.at_last_round_trip = version_of(status);
  inode.attributes = status;
  inode.attributes_expire = now() + k_cache_seconds;
}

inline void drop_attributes(Inode& inode) {
  const std::scoped_lock guard(mount.mutex);
  inode.attributes.reset();
}

} // namespace simfs
