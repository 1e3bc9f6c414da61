#pragma once

#include "config/settings.h"

namespace jitstash {

constexpr const char* k_format_directory = "v1";
/// An empty file at the top of a tier that jobs write to only if they are told to.
constexpr const char* k_promoted_marker = "promoted";

// A tier's top directory alone decides who can read it, so that sharing it is one chmod.
constexpr mode_t k_tier_directory_mode = 0755;
constexpr mode_t k_tier_file_mode = 0644;

/// Opens the tier's top directory, and first makes it with that access if it is missing.
Result<File> ensure_tier(FileSystem& file_system, const std::string& path, TierAccess access);

/// Gives a directory of the caller's the mode and group for that access.
Result<void> set_access(const File& directory, TierAccess access);

/// Opens v1/, and first makes it if it is missing. Whoever may write the tier may add a directory
/// of their own to it, and remove no other.
Result<File> ensure_format_directory(const File& root);

/// In a sticky tier anyone could leave the mark, so it does not count there.
bool is_promoted(const File& root);

} // namespace jitstash
