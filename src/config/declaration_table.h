#pragma once

#include "config/declaration.h"
#include "config/toml.h"

namespace jitstash {

/// Parses the tables below [framework]. Fails with `invalid`.
Result<std::vector<Declaration>> declarations_in(const toml::node& frameworks,
                                                 const std::string& path);

} // namespace jitstash
