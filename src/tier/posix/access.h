#pragma once

#include "config/settings.h"
#include "tier/posix/layout.h"

namespace jitstash {

/// Opens the tier's top directory, and first makes it with that access if it is missing.
Result<File> ensure_tier(FileSystem& file_system, const std::string& path, TierAccess access);

/// Gives a directory of the caller's the mode and group for that access.
Result<void> set_access(const File& directory, TierAccess access);

/// Opens v1/, and first makes it if it is missing. Whoever may write the tier may add a directory
/// of their own to it, and remove no other.
Result<File> ensure_format_directory(const File& root);

/// Returns whether the tier has the marker. In a sticky tier anyone could leave one, so it does not
/// count there.
bool is_promoted(const File& root);

} // namespace jitstash
