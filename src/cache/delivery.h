#pragma once

#include "cache/node_directory.h"
#include "pack/pack.h"

namespace jitstash {

/// What the tiers held, as one process read it and sent it to every node of the job. It is one pack
/// with all namespaces. It is immutable and thread-safe.
class Delivery {
public:
  /// The namespace of the pack's own tables. No Cache has this name, since it is too long.
  static inline const std::string k_tables = std::string(k_longest_name + 1, '-');
  /// The key of an entry that is there if the pack lacks nothing that the tiers held.
  static constexpr std::string_view k_complete = "complete";
  /// The key of the list of a namespace's ids.
  static std::string ids_key(std::string_view space) { return "ids " + std::string(space); }

  /// The one that serves this run, or null.
  static std::shared_ptr<const Delivery> find(const NodeDirectory& node, const Job& job,
                                              const Run& run);

  /// Verifies the pack that `fill` writes, and makes it the job's.
  static Result<void> receive(const NodeDirectory& node, const Job& job,
                              const std::function<Result<void>(const File&)>& fill);
  /// Records that all nodes of the job have received the same one.
  static Result<void> confirm(const NodeDirectory& node, const Job& job);
  /// Returns the job to the tiers.
  static void discard(const NodeDirectory& node, const Job& job);

  Delivery(Pack pack, bool confirmed);

  [[nodiscard]] std::optional<Record> read(const Digest& id) const;
  [[nodiscard]] bool holds(const Digest& id) const { return m_pack.index().find(id) != nullptr; }
  [[nodiscard]] std::vector<Digest> ids(std::string_view space) const;
  /// Whether a miss here is a miss in the tiers too.
  [[nodiscard]] bool is_complete() const { return holds(entry_id(k_tables, k_complete)); }
  [[nodiscard]] bool is_confirmed() const { return m_confirmed; }

private:
  Pack m_pack;
  bool m_confirmed;
};

} // namespace jitstash
