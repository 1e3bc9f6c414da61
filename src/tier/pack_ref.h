#pragma once

#include "pack/record.h"

#include <sys/types.h>

#include <span>

namespace jitstash {

/// Describes a pack as a tier's listing showed it. Only that tier can open it.
struct PackRef {
  std::string path; ///< It reads "<user>/<namespace>/<name>", and is empty for an exported file.
  std::uint64_t size = 0;
  Time modified;
  uid_t owner = 0;
  Owner extra_owner = k_no_owner; ///< It is set if only a wider trust admits the pack.

  bool operator==(const PackRef&) const = default;

  /// Returns a file name that changes if the pack is replaced, cut off or written to.
  [[nodiscard]] std::string version() const;
  [[nodiscard]] std::string name() const { return path.substr(path.rfind('/') + 1); }
  /// Returns the namespace of the pack's entries, or "" for a bundle.
  [[nodiscard]] std::string namespace_name() const;
  /// Returns whether the pack is an exported file, which holds several namespaces.
  [[nodiscard]] bool is_bundle() const { return path.empty(); }
};

std::uint64_t total_size(std::span<const PackRef> packs);

} // namespace jitstash
