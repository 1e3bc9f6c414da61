#pragma once

#include "node/node_directory.h"
#include "pack/bundle.h"

namespace jitstash {

/// What the tiers held, as one process read it and sent it to every node of the job. It is a
/// bundle. It is immutable and thread-safe.
class BroadcastPack {
public:
  /// The one that serves this run, or null.
  static std::shared_ptr<const BroadcastPack> find(const NodeDirectory& node, const Job& job,
                                                   const Run& run);

  /// A name for a file on its way into the node directory.
  static std::string incoming_name() { return random_name() + ".tmp"; }
  /// Verifies that file and makes it the job's, or else removes it.
  static Result<void> adopt(const NodeDirectory& node, const Job& job, const std::string& incoming);
  /// Records that all nodes of the job have received the same one.
  static Result<void> confirm(const NodeDirectory& node, const Job& job);
  /// Returns the job to the tiers.
  static void discard(const NodeDirectory& node, const Job& job);

  BroadcastPack(Pack pack, Time current_until, bool confirmed);

  [[nodiscard]] std::optional<Record> read(const Digest& id) const;
  [[nodiscard]] bool holds(const Digest& id) const { return m_pack.index().find(id) != nullptr; }
  [[nodiscard]] Index index_of(std::string_view namespace_name) const {
    return index_of_namespace(m_pack, namespace_name);
  }
  /// Whether a miss here is a miss in the tiers too: it lacks nothing, and is recent.
  [[nodiscard]] bool stands_for_tiers(Time now) const { return now < m_current_until; }
  [[nodiscard]] bool is_confirmed() const { return m_confirmed; }

private:
  Pack m_pack;
  Time m_current_until;
  bool m_confirmed;
};

} // namespace jitstash
