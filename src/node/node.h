#pragma once

#include "node/context.h"
#include "node/current_broadcast.h"
#include "node/job_flags.h"
#include "node/journal.h"
#include "node/loaded_owners.h"
#include "node/locks.h"
#include "node/log.h"
#include "node/node_directory.h"
#include "node/warnings.h"
#include "tier/tier.h"

namespace jitstash {

/// Holds the parts through which one process uses what it shares with the rest of its node. Opening
/// it touches no tier. It is thread-safe.
class Node {
public:
  static Result<std::unique_ptr<Node>> open(FileSystem& file_system, Context context);
  /// Returns what to tell the user if open() fails.
  static std::string explain_failure(const Error& error);

  Node(Context context, std::shared_ptr<const NodeDirectory> directory, Locks& locks);
  Node(Node&&) = delete;

  [[nodiscard]] const Context& context() const { return m_context; }
  [[nodiscard]] const Settings& settings() const { return m_context.settings; }
  [[nodiscard]] const NodeDirectory& directory() const { return *m_directory; }
  /// Returns the directory for an AbandonableTask, which may outlive this object.
  [[nodiscard]] std::shared_ptr<const NodeDirectory> shared_directory() const {
    return m_directory;
  }
  [[nodiscard]] Locks& locks() const { return *m_locks; }
  JobFlags& job_flags() { return m_job_flags; }
  Journal& journal() { return m_journal; }
  Warnings& warnings() { return m_warnings; }
  [[nodiscard]] const Log& log() const { return m_log; }
  LoadedOwners& loaded_owners() { return m_loaded_owners; }
  CurrentBroadcast& broadcast() { return m_broadcast; }

  /// Returns the tiers of the path, or none if the settings forbid touching them.
  [[nodiscard]] const std::vector<std::shared_ptr<const Tier>>& tiers() const { return m_tiers; }
  /// Returns the positions in tiers() that new entries may go to, without those that are down.
  [[nodiscard]] std::vector<std::size_t> tiers_to_write() const;
  [[nodiscard]] bool any_tier_is_down() const;

  /// Makes the `incoming` file the job's BroadcastPack, and applies the clearings that it brings.
  Result<void> adopt_broadcast(const std::string& incoming);

private:
  Context m_context;
  std::shared_ptr<const NodeDirectory> m_directory;
  Locks* m_locks;
  JobFlags m_job_flags;
  Journal m_journal;
  Warnings m_warnings;
  Log m_log;
  LoadedOwners m_loaded_owners;
  CurrentBroadcast m_broadcast;
  std::vector<std::shared_ptr<const Tier>> m_tiers;
};

} // namespace jitstash
