#pragma once

#include "node/broadcast_pack.h"
#include "node/context.h"
#include "util/mutex.h"

namespace jitstash {

/// Holds the BroadcastPack that this process uses. It is thread-safe.
class CurrentBroadcast {
public:
  /// Both arguments must outlive this object.
  CurrentBroadcast(const NodeDirectory& directory, const Context& context)
      : m_directory(&directory), m_context(&context) {}

  /// Returns what `broadcast` or `preload` brought for this job, or null. It looks only once.
  std::shared_ptr<const BroadcastPack> get();
  /// Returns the same, but only if every rank is known to have that pack.
  std::shared_ptr<const BroadcastPack> get_agreed();

  /// Looks again after a `preload`. The pack is `agreed` if all ranks of the program have it. If
  /// `nodes_of_job` is above 0, all of them have it, and it is confirmed for the job's later steps.
  /// Returns false if that confirmation could not be written.
  bool reload(bool agreed, int nodes_of_job);

private:
  const NodeDirectory* m_directory;
  const Context* m_context;
  std::optional<std::shared_ptr<const BroadcastPack>>
      m_pack GUARDED_BY(g_process_mutex); ///< It is unset until it is needed.
  bool m_is_agreed GUARDED_BY(g_process_mutex) = false;
};

} // namespace jitstash
