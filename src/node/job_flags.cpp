#include "node/job_flags.h"

#include "util/bytes.h"

namespace jitstash {
namespace {

constexpr std::size_t k_most_flags_in_memory = 10'000;

std::string path_of(const Digest& name) {
  return node_path::within(node_path::k_job_flags, name.hex());
}

/// Returns the name of a lock that replaces the flag's file where the directory is full or gone.
Digest stand_in_for(const Digest& name) { return {name.low, name.high}; }

} // namespace

bool JobFlags::is_set(std::string_view fact) const {
  const Digest name = digest(fact);
  if (const MutexLock lock(g_process_mutex); m_set_here.contains(name)) return true;
  if (m_locks->others_present(stand_in_for(name))) return true;

  const std::string content = m_directory->read(path_of(name)).value_or("");
  ByteReader in(content);
  const Time time = in.time();
  return in.ok() && ((!m_job.empty() && in.rest() == m_job) ||
                     (time >= m_run_start && time <= m_directory->now()));
}

bool JobFlags::set(std::string_view fact) {
  const Digest name = digest(fact);
  const auto held = m_locks->acquire(name, LockUse::transfer, deadline_in(std::chrono::seconds(1)));
  if (is_set(fact)) return false;

  std::string content;
  append_time(content, m_directory->now());
  if (!m_directory->write(path_of(name), content + m_job)) m_locks->enter(stand_in_for(name));
  const MutexLock lock(g_process_mutex);
  if (m_set_here.size() >= k_most_flags_in_memory) m_set_here.clear();
  m_set_here.insert(name);
  return true;
}

} // namespace jitstash
