#pragma once

#include "node/node_directory.h"
#include "pack/bundle.h"
#include "usage/clearing.h"

namespace jitstash {

/// A BroadcastPack is a bundle of what the tiers held, which one process read and sent to every
/// node of the job. It is immutable and thread-safe.
class BroadcastPack {
public:
  /// Returns the pack that serves this run, or null.
  static std::shared_ptr<const BroadcastPack> find(const NodeDirectory& node, const Job& job,
                                                   const Run& run);

  /// Returns a name for a pack that is being copied into the node directory.
  static std::string incoming_name() { return random_name() + ".tmp"; }
  /// Verifies the `incoming` file and makes it the job's pack, or else removes it.
  static Result<void> adopt(const NodeDirectory& node, const Job& job, const std::string& incoming);
  /// Records that all `nodes` of the job have received the same pack. A step that has more nodes
  /// does not rely on that.
  static Result<void> confirm(const NodeDirectory& node, const Job& job, int nodes);
  /// Removes the job's pack, so that its processes read the tiers again.
  static void discard(const NodeDirectory& node, const Job& job);

  BroadcastPack(Pack pack, Time current_until, bool confirmed);

  [[nodiscard]] std::optional<Record> read(const Digest& id) const;
  [[nodiscard]] bool holds(const Digest& id) const { return m_pack.index().find(id) != nullptr; }
  [[nodiscard]] Index index_of(std::string_view namespace_name) const {
    return index_of_namespace(m_pack, namespace_name);
  }
  /// Returns whether a miss here is a miss in the tiers too, as it is if the pack is complete and
  /// recent.
  [[nodiscard]] bool stands_for_tiers(Time now) const { return now < m_current_until; }
  /// Returns a text that is equal for packs with the same entries.
  [[nodiscard]] std::string identity() const;
  [[nodiscard]] Clearings clearings() const;
  [[nodiscard]] bool is_confirmed() const { return m_confirmed; }

private:
  Pack m_pack;
  Time m_current_until;
  bool m_confirmed;
};

} // namespace jitstash
