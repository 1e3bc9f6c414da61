#pragma once

#include "node/node.h"

#include <deque>

namespace jitstash {

/// Returns the name that every launcher, and every process that has none, passes to Locks::enter().
Digest node_in_use();

/// Records that the entries were used now, if they are loose entries of the node.
void note_use(const NodeDirectory& directory, std::string_view namespace_name,
              const std::set<Digest>& ids);

/// Measures and trims all that this user keeps in the node's local storage, under any settings.
class LocalDiskUsage {
public:
  /// `exec_directory` holds the frameworks' directories, and may be null or the node directory.
  /// What a running program may depend on is counted, but is removed only if the node is idle. It
  /// is idle if no other process uses that directory and this process's run is `over`.
  LocalDiskUsage(Node& node, const NodeDirectory* exec_directory, bool over);

  [[nodiscard]] std::uint64_t bytes() const { return m_bytes; }

  /// Removes what dead runs left, and then what was used least recently, until it fits the limit.
  void trim();

private:
  struct Item {
    const File* root;
    std::string path;
    std::uint64_t bytes = 0;
    Time used;
    bool is_leftover = false;
  };

  void add_subtree(const File& root, bool is_own, bool idle);
  void add(const File& root, const std::string& path, bool removable, bool is_leftover = false);

  Node* m_node;
  std::deque<File> m_others; ///< These are the node directories of other settings.
  std::uint64_t m_bytes = 0;
  std::vector<Item> m_removable;
};

} // namespace jitstash
