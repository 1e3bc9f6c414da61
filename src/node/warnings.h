#pragma once

#include "node/job_flags.h"
#include "node/journal.h"
#include "tier/tier.h"

namespace jitstash {

/// Turns each failure of storage into a warning; nothing else does. After a timeout, the whole node
/// leaves that tier alone until the job ends. It is thread-safe.
class Warnings {
public:
  Warnings(const NodeDirectory& directory, JobFlags& job_flags, Journal& journal, Duration timeout)
      : m_directory(&directory), m_job_flags(&job_flags), m_journal(&journal), m_timeout(timeout) {}

  /// Prints one message for each topic, node and job. The report lists them all.
  /// A problem `hides_compiles` if the journal may lack some because of it.
  void warn(std::string_view topic, const std::string& message, bool hides_compiles = false);

  void note_read_failure(const Tier& tier, const Error& error);
  void note_write_failure(const Tier& tier, const Error& error);
  void note_local_failure(const Error& error);
  /// Warns that there was no time to publish that many entries.
  void note_backlog(const Tier& tier, std::size_t entries);

  /// Returns whether the tier has timed out for any process of this node and job.
  [[nodiscard]] bool is_down(const Tier& tier) const;

private:
  void note_timeout(const Tier& tier);

  const NodeDirectory* m_directory;
  JobFlags* m_job_flags;
  Journal* m_journal;
  Duration m_timeout;
};

} // namespace jitstash
