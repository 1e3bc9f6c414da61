#pragma once

#include "pack/record.h"
#include "tier/tier.h"

namespace jitstash {

/// Says which entries `jitstash clear` concerns. An empty text stands for any.
struct Selection {
  std::string framework; ///< A whole namespace serves too.
  std::string label;

  [[nodiscard]] bool includes(std::string_view namespace_name) const;
  /// The label may be the entry's whole label, a shell pattern for it, the name of its function, or
  /// the start of its id.
  [[nodiscard]] bool includes(std::string_view namespace_name, std::string_view entry_label,
                              const Digest& id) const;
  bool operator==(const Selection&) const = default;
};

/// A Clearing is the note that one `jitstash clear` leaves in the tier. A node that meets it for
/// the first time drops its copies of those entries, so no clocks need to agree.
struct Clearing {
  Digest id;
  Selection selection;
  /// In a tier, this is the server's time of the clearing. A node adds a margin for its own clock,
  /// but no more than up to the time at which it applies the clearing.
  Time time{};

  /// Returns whether a file that a framework wrote is to go. Such a file may be older than the
  /// node's first look at the tier, so here the time counts.
  [[nodiscard]] bool covers_file(std::string_view namespace_name, std::string_view path,
                                 Time modified) const;
};

using Clearings = std::vector<Clearing>;

std::string encode_clearings(const Clearings& clearings);
/// Fails with `damaged`. `origin` names the file.
Result<Clearings> decode_clearings(std::string bytes, const std::string& origin);

// As with Tier, these two may block for ever.

/// Returns this user's clearings of the tier. A damaged note counts as one of all entries.
Result<Clearings> read_clearings(const Tier& tier);
/// Adds a clearing, in place of the earlier ones that it covers.
Result<void> leave_clearing(const Tier& tier, const WritePolicy& policy, Clearing clearing);

} // namespace jitstash
