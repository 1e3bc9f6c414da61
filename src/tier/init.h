#pragma once

#include "config/settings.h"

namespace jitstash {

/// Makes a directory tier for several users, or gives an existing one that access. Fails with
/// `invalid` if the directory holds anything else.
Result<void> init_tier(FileSystem& file_system, const std::string& path, TierAccess access);

} // namespace jitstash
