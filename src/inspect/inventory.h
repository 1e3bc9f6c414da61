#pragma once

#include "tier/tier.h"

namespace jitstash {

/// An Inventory lists what a job of this user could load from a tier.
struct Inventory {
  struct Entry {
    Digest id;
    std::uint32_t rank = 0;
    std::string namespace_name;
    std::string label;
    std::uint64_t size = 0; ///< This is the size as stored.
    Duration compile_time{};
    Time created;
    std::string pack;
    std::string notes;

    static Entry of(const Record& record, std::string pack);
  };

  std::string tier;
  std::size_t packs = 0;
  std::uint64_t bytes = 0;
  /// Each key has its best record here, sorted by namespace and label.
  std::vector<Entry> entries;
  /// These lie in trusted packs, but have this untrusted extra owner.
  std::map<Digest, Owner> untrusted_entries;
  std::vector<Error> problems;
  bool complete = true; ///< It is false if the tier could not be listed, or stopped answering.
};

/// Reads every trusted pack of the tier. The listing and each pack may take `timeout`.
Inventory take_inventory(const std::shared_ptr<const Tier>& tier, Duration timeout, bool must_exist,
                         const std::function<bool(const std::string& namespace_name)>& wanted = {});

} // namespace jitstash
