#pragma once

#include "os/file_system.h"
#include "tier/tier_writer.h"

namespace jitstash {

// These functions wrap a directory below v1/<uid>/ as a TierWriter or a UsageStore.

/// `prefix` is the directory's path below v1/, with a final slash.
std::unique_ptr<const TierWriter> pack_section(File directory, std::string prefix, uid_t self,
                                               bool is_private);

/// If `required_owner` is given and does not own the directory, the store lists no record.
std::unique_ptr<const UsageStore> usage_section(File directory,
                                                std::optional<uid_t> required_owner = {});

/// Returns the unfinished files and claims among the `names` in a directory of this user's.
std::vector<Leftover> leftovers_among(const std::shared_ptr<const File>& directory,
                                      const std::vector<std::string>& names);

} // namespace jitstash
