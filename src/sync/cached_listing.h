#pragma once

#include "node/node_directory.h"
#include "pack/index.h"
#include "tier/tier.h"

#include <memory>
#include <optional>

namespace jitstash {

/// A tier's pack as the node knows it. Its index is always on the node.
struct KnownPack {
  PackRef ref;
  bool copied = false; ///< The records are on the node too. If not, each is fetched when needed.
  bool damaged = false;

  [[nodiscard]] std::string index_file() const { return ref.version() + ".index"; }
  [[nodiscard]] std::string copy_file() const { return ref.version() + ".pack"; }
};

/// What one namespace of one tier held when the node last looked.
struct CachedListing {
  Time taken;
  Duration backoff{};   ///< How long until a miss makes the node look again.
  std::string step;     ///< The job step that took it, if known.
  bool partial = false; ///< There are more packs than were opened.
  std::vector<KnownPack> packs;

  static constexpr const char* k_file = "snapshot";

  [[nodiscard]] std::string encode() const;
  static std::optional<CachedListing> decode(std::string_view bytes);
};

/// A pack whose index is in memory.
struct LoadedPack {
  KnownPack known;
  Index index;
  std::string copy_path;
  std::optional<File> copy; ///< Only some stay open: descriptors are the program's too.

  /// `mirror` is the tier's directory within the node directory.
  static Result<LoadedPack> load(const NodeDirectory& node, const std::string& mirror,
                                 const KnownPack& known, bool keep_open);

  /// The record from the node's copy. Fails if there is none.
  [[nodiscard]] Result<Record> read(const NodeDirectory& node, const Slot& slot) const;
};

} // namespace jitstash
