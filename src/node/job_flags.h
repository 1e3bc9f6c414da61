#pragma once

#include "node/locks.h"
#include "node/node_directory.h"
#include "util/mutex.h"

#include <set>

namespace jitstash {

/// Keeps facts that hold for a whole node until the job ends, such as "this tier is down". A flag
/// counts for its own job, and for any run that had begun when it was set. So ranks agree, with a
/// scheduler or without, and the next job starts afresh. It is thread-safe.
class JobFlags {
public:
  JobFlags(const NodeDirectory& directory, Locks& locks, std::string job, Time run_start)
      : m_directory(&directory), m_locks(&locks), m_job(std::move(job)), m_run_start(run_start) {}

  [[nodiscard]] bool is_set(std::string_view fact) const;
  /// Returns true to the one caller on the node that was first.
  bool set(std::string_view fact);

private:
  const NodeDirectory* m_directory;
  Locks* m_locks;
  std::string m_job;
  Time m_run_start;
  /// These flags hold even if the node directory is full.
  std::set<Digest> m_set_here GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
