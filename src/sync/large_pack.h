#pragma once

#include "node/node.h"
#include "sync/cached_listing.h"

namespace jitstash {

/// Fetches from a pack that the node has not copied whole. Records come one by one, until that has
/// cost about as much as copying them all. From then on, each such fetch is followed by a part of
/// the pack. The arguments must outlive this object.
class LargePack {
public:
  LargePack(Node& node, std::size_t tier, const LoadedPack& pack, std::string_view namespace_name);

  /// Returns the verified record, or the tier's error.
  [[nodiscard]] Result<Record> fetch(const Slot& slot, Deadline deadline) const;

  /// Counts a fetch(), and extends the node's PartialCopy if that is due. It stops after a quarter
  /// of the time, unless the tier hangs. If the tier is slow or the node has no room, the job goes
  /// on with single records.
  void copy_more_if_due(Deadline deadline) const;

private:
  template <class T, class Read> Result<T> read(Deadline deadline, Read read_from) const;
  [[nodiscard]] bool has_room(std::uint64_t bytes) const;
  /// Returns whether all was copied.
  [[nodiscard]] Result<bool> copy(std::uint64_t from, std::uint64_t to, Deadline deadline) const;

  Node* m_node;
  std::shared_ptr<const Tier> m_tier;
  const LoadedPack* m_pack;
  std::string_view m_namespace;
};

} // namespace jitstash
