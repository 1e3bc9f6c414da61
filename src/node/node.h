#pragma once

#include "node/broadcast_pack.h"
#include "node/job_flags.h"
#include "node/journal.h"
#include "node/locks.h"
#include "node/node_directory.h"
#include "tier/tier.h"

#include <memory>
#include <vector>

namespace jitstash {

/// Who is using the cache, and how.
struct Context {
  Settings settings;
  Job job;
  Run run;
  Trust trust;
  std::vector<std::string> local_candidates;
  /// Whose code this process has loaded under a wider trust. Guarded by lock_process_state().
  std::shared_ptr<Owners> extra_owners = std::make_shared<Owners>();

  static Context of(Settings settings, Run run, const Environment& environment,
                    const Install& install);
};

/// One process's handle on what it shares with the rest of its node. Opening it touches no tier.
/// It is thread-safe.
class Node {
public:
  static Result<std::unique_ptr<Node>> open(FileSystem& file_system, Context context);
  /// What to tell the user if open() fails.
  static std::string explain_failure(const Error& error);

  Node(Context context, std::shared_ptr<const NodeDirectory> directory, Locks& locks);

  [[nodiscard]] const Context& context() const { return m_context; }
  [[nodiscard]] const Settings& settings() const { return m_context.settings; }
  [[nodiscard]] const NodeDirectory& directory() const { return *m_directory; }
  /// For errands, which may outlive this object.
  [[nodiscard]] std::shared_ptr<const NodeDirectory> shared_directory() const {
    return m_directory;
  }
  /// Empty if the settings forbid touching any.
  [[nodiscard]] const std::vector<std::shared_ptr<const Tier>>& tiers() const { return m_tiers; }
  /// Positions in tiers() of those that new entries may go to, in order. Not those that are down.
  [[nodiscard]] std::vector<std::size_t> tiers_to_write() const;
  [[nodiscard]] Locks& locks() const { return *m_locks; }
  JobFlags& job_flags() { return m_job_flags; }
  Journal& journal() { return m_journal; }

  /// What `broadcast` or `preload` brought for this job, or null.
  std::shared_ptr<const BroadcastPack> broadcast();
  /// Looks for the delivery again. It is `agreed` if all ranks of the program have the same.
  void load_broadcast(bool agreed);
  /// The delivery, if every rank is known to have it.
  std::shared_ptr<const BroadcastPack> agreed_broadcast();

  /// Notes that this process is about to run code of these further owners. If it returns false,
  /// what the code leads to could not be told from the user's own, so it must not run.
  [[nodiscard]] bool note_loaded(const Owners& owners);
  /// The further owners of all that this process has loaded, and of all that any on the node has.
  [[nodiscard]] Owners loaded_by_process() const;
  [[nodiscard]] Owners loaded_on_node() const;

  /// Prints one message for each topic, node and job. The report lists them all.
  /// A problem `hides_compiles` if the journal may lack some because of it.
  void warn(std::string_view topic, const std::string& message, bool hides_compiles = false);

  /// The one place where a failure of storage ends: it becomes a warning, and after a timeout
  /// the whole node leaves the tier alone.
  void note_read_failure(const Tier& tier, const Error& error);
  void note_write_failure(const Tier& tier, const Error& error);
  void note_local_failure(const Error& error);
  void note_backlog(const Tier& tier, std::size_t entries);

  [[nodiscard]] bool is_down(const Tier& tier) const;
  [[nodiscard]] bool any_tier_is_down() const;

private:
  void note_timeout(const Tier& tier);

  Context m_context;
  std::shared_ptr<const NodeDirectory> m_directory;
  Locks* m_locks;
  JobFlags m_job_flags;
  Journal m_journal;
  std::vector<std::shared_ptr<const Tier>> m_tiers;
  std::optional<std::shared_ptr<const BroadcastPack>> m_broadcast; ///< Unset until it is needed.
  bool m_agreed = false;
  Owners m_noted; ///< In the node directory.
};

} // namespace jitstash
