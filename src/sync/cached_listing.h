#pragma once

#include "node/node_directory.h"
#include "pack/index.h"
#include "sync/partial_copy.h"
#include "tier/tier.h"

#include <memory>
#include <optional>

namespace jitstash {

/// Describes a tier's pack as the node knows it. Its index is always on the node.
struct KnownPack {
  PackRef ref;
  bool copied = false; ///< The records are on the node too. If not, a LargePack fetches them.
  bool damaged = false;

  [[nodiscard]] std::string index_file() const { return ref.version() + ".index"; }
  [[nodiscard]] std::string copy_file() const { return ref.version() + ".pack"; }
};

/// Records what one namespace of one tier held when the node last looked.
struct CachedListing {
  Time taken;
  Duration backoff{};   ///< A miss makes the node look again only after this long.
  std::string step;     ///< This job step made the listing. It is empty if that is unknown.
  bool partial = false; ///< There are more packs than were opened.
  std::vector<KnownPack> packs;

  [[nodiscard]] std::string encode() const;
  static std::optional<CachedListing> decode(std::string_view bytes);
};

/// Holds a pack whose index is in memory.
struct LoadedPack {
  KnownPack known;
  Index index;
  std::string copy_path;
  /// Only some copies stay open, since the program needs descriptors too.
  std::optional<File> copy;
  /// It is null if the pack is copied whole.
  std::unique_ptr<const PartialCopy> partial;

  /// `mirror` is the tier's directory within the node directory.
  static Result<LoadedPack> load(const NodeDirectory& node, const std::string& mirror,
                                 const KnownPack& known, bool keep_open);

  /// Reads the record from the node's copy. Returns nothing if that lacks it, or is damaged.
  [[nodiscard]] std::optional<Record> read(const NodeDirectory& node, const Slot& slot) const;
};

} // namespace jitstash
