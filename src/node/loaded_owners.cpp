#include "node/loaded_owners.h"

#include "util/quantity.h"

namespace jitstash {

bool LoadedOwners::add(const Owners& owners) {
  for (const Owner owner : owners) {
    if (const MutexLock lock(g_process_mutex); m_recorded.contains(owner)) continue;
    const std::string name = node_path::within(node_path::k_extra_owners, std::to_string(owner));
    if (!m_directory->root().status(name) && !m_directory->write(name, "")) return false;
    const MutexLock lock(g_process_mutex);
    m_recorded.insert(owner);
    m_of_process->insert(owner);
  }
  return true;
}

Owners LoadedOwners::of_process() const {
  const MutexLock lock(g_process_mutex);
  return *m_of_process;
}

Owners LoadedOwners::of_node() const {
  Owners owners = of_process();
  for (const auto& name : m_directory->list(node_path::k_extra_owners)) {
    owners.insert(leading_number<Owner>(name));
  }
  return owners;
}

} // namespace jitstash
