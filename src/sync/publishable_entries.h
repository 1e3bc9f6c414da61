#pragma once

#include "node/loose.h"
#include "pack/pack_writer.h"

#include <span>

namespace jitstash {

/// Reads the loose entries of one namespace that this user compiled on the node, and that may go to
/// a tier. A copy owns all that it uses, so it can be given to an AbandonableTask.
class PublishableEntries {
public:
  /// `escaped` is the namespace as a file name.
  PublishableEntries(const std::shared_ptr<const NodeDirectory>& node, const std::string& escaped)
      : m_compiled(node, node_path::compiled(escaped)),
        m_restricted(node, node_path::restricted(escaped)) {}

  /// Returns all ids, sorted.
  [[nodiscard]] std::vector<Digest> ids() const;
  /// Returns, sorted, the ids that may go only to a tier that no other user can read.
  [[nodiscard]] std::vector<Digest> restricted_ids() const { return m_restricted.ids(); }
  [[nodiscard]] Time last_use(const Digest& id) const;
  /// Sorts the ids by size, so that an entry that is too large for one timeout keeps no other from
  /// the tier.
  [[nodiscard]] std::vector<Digest> smallest_first(const std::vector<Digest>& ids) const;

  /// Adds the entries in order, until `stop` or until the pack is full, and returns the ids that
  /// are left. It skips entries that cannot be read, and removes damaged ones.
  [[nodiscard]] Result<std::vector<Digest>> add_to(PackWriter& pack, std::span<const Digest> ids,
                                                   Deadline stop) const;

private:
  LooseEntries m_compiled;
  LooseEntries m_restricted;
};

} // namespace jitstash
