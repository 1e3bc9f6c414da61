#pragma once

#include "node/node.h"
#include "sync/fetch.h"
#include "tier/tier_writer.h"

namespace jitstash {

/// Holds one tier's CachedListing with its packs loaded. It is immutable.
struct TierView {
  std::string encoded; ///< These bytes of the listing's file show whether it has changed.
  CachedListing listing;
  bool intact = false; ///< The listing and all that it names could be read.
  std::vector<std::shared_ptr<const LoadedPack>> packs;
};

/// Shows what the tiers hold of one namespace, in the order of the path.
struct View {
  std::vector<std::shared_ptr<const TierView>> tiers;

  [[nodiscard]] bool holds(const Digest& id) const;
  bool operator==(const View&) const = default;
};

/// Keeps the node's copy of one namespace up to date. One process asks the tiers, and the others
/// read what it fetched. It is thread-safe.
class Mirror {
public:
  enum class Reason : std::uint8_t {
    first_use, ///< A tier is asked unless this run or job step has already asked it.
    miss,      ///< It is also asked if packs were left unopened, or if the backoff has passed.
  };

  Mirror(Node& node, std::string namespace_name);

  /// Returns what the node has now. It touches no tier.
  [[nodiscard]] View load(const View& previous = {}) const;

  /// Asks the tiers that are due, all at once.
  [[nodiscard]] View update(const View& previous, Reason reason, Deadline deadline) const;
  /// Goes on asking until no pack is left unopened.
  [[nodiscard]] View complete(View view, Deadline deadline) const;
  /// Asks one tier, however recent the node's listing of it is.
  [[nodiscard]] View renew(const View& previous, std::size_t tier, Deadline deadline) const;

  /// Records a pack that this node has written. `fill`, if given, writes it again for the node's
  /// copy, since one file is read much faster than one for each entry.
  void add(std::size_t tier, const StoredPack& stored,
           const std::function<Result<void>(PackWriter&)>& fill) const;
  /// Records that an entry in the tier is of no use, so that it is published again.
  void drop(std::size_t tier, const PackRef& pack, const Digest& id, ErrorKind why) const;

private:
  using IsDue = std::function<bool(std::size_t tier, const TierView&)>;

  [[nodiscard]] std::shared_ptr<const TierView>
  load_tier(std::size_t tier, const std::shared_ptr<const TierView>& previous) const;
  [[nodiscard]] bool is_current(const TierView& view) const;
  [[nodiscard]] View refresh(const View& previous, const IsDue& is_due, Deadline deadline) const;
  void accept(std::size_t tier, const TierView& old, Result<Fetched> fetched, Time began) const;
  void log_fetch(std::size_t tier, const TierView& old, const Fetched& fetched, Time began) const;
  void save(std::size_t tier, const CachedListing& listing) const;
  [[nodiscard]] std::optional<Lock> lock(Deadline deadline) const;
  [[nodiscard]] std::string directory(std::size_t tier) const;

  Node* m_node;
  std::string m_namespace;
  std::string m_step;
};

} // namespace jitstash
