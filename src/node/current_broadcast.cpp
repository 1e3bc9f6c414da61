#include "node/current_broadcast.h"

namespace jitstash {

std::shared_ptr<const BroadcastPack> CurrentBroadcast::get() {
  if (const MutexLock lock(g_process_mutex); m_pack) return *m_pack;
  reload(false, 0);
  return get();
}

std::shared_ptr<const BroadcastPack> CurrentBroadcast::get_agreed() {
  auto found = get();
  const MutexLock lock(g_process_mutex);
  return m_is_agreed ? found : nullptr;
}

bool CurrentBroadcast::reload(bool agreed, int nodes_of_job) {
  const Job& job = m_context->job;
  std::shared_ptr<const BroadcastPack> found;
  bool is_recorded = true;
  if (m_context->uses_tiers()) {
    if (nodes_of_job > 0)
      is_recorded = BroadcastPack::confirm(*m_directory, job, nodes_of_job).has_value();
    found = BroadcastPack::find(*m_directory, job, m_context->run);
  }
  const MutexLock lock(g_process_mutex);
  m_is_agreed = found && (agreed || found->is_confirmed());
  m_pack = std::move(found);
  return is_recorded;
}

} // namespace jitstash
