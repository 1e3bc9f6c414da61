#pragma once

#include "node/node_directory.h"
#include "pack/record.h"
#include "util/mutex.h"

namespace jitstash {

/// Tracks whose code has been loaded under a wider trust. What is compiled afterwards may have that
/// code linked in, and so must name them as extra owners. It is thread-safe.
class LoadedOwners {
public:
  /// `of_process` is shared by all instances in the process, whatever their settings.
  LoadedOwners(const NodeDirectory& directory, std::shared_ptr<Owners> of_process)
      : m_directory(&directory), m_of_process(std::move(of_process)) {}

  /// Records that this process is about to run code of these owners. If that fails it returns
  /// false, and the code must not run: what it leads to would pass for the user's own.
  [[nodiscard]] bool add(const Owners& owners);

  [[nodiscard]] Owners of_process() const;
  /// Returns the owners that any process on the node has added.
  [[nodiscard]] Owners of_node() const;

private:
  const NodeDirectory* m_directory;
  std::shared_ptr<Owners> m_of_process GUARDED_BY(g_process_mutex);
  Owners m_recorded GUARDED_BY(g_process_mutex); ///< These have their file in the node directory.
};

} // namespace jitstash
