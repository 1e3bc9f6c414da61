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
  Time applied{}; ///< A node notes here when it has dropped its copies.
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

/// Version 0.1 stored programs' own pytools dictionaries in these namespaces. They are not caches,
/// so nothing evicts them, and only their whole name selects them.
bool holds_pytools_data(std::string_view namespace_name);

} // namespace jitstash
