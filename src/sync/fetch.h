#pragma once

#include "sync/cached_listing.h"
#include "usage/clearing.h"

namespace jitstash {

// The node directory is often RAM, and the copy must fit into the timeout on a busy server.
constexpr std::uint64_t k_largest_copied = 32 * k_mib;

struct Fetched {
  std::vector<KnownPack> packs;
  bool partial = false;
  std::vector<Error> problems; ///< Each of these cost some entries, and not the whole tier.
  Clearings clearings{};
};

/// Lists a namespace of a tier, and brings packs that are not yet `known` into the node's
/// `mirror` directory: small ones whole, large ones by their index. It opens a bounded number,
/// largest first, and copies at most `room` bytes. It may block for ever, so it is for an
/// AbandonableTask.
Result<Fetched> fetch(const Tier& tier, std::string_view namespace_name, const NodeDirectory& node,
                      const std::string& mirror, std::vector<KnownPack> known, std::uint64_t room);

} // namespace jitstash
