#pragma once

#include "config/declaration.h"
#include "config/toml.h"

namespace jitstash {

/// What stands below [framework].
Result<std::vector<Declaration>> declarations_in(const toml::node& frameworks,
                                                 const std::string& path);

} // namespace jitstash
