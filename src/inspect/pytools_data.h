#pragma once

#include "node/node.h"

namespace jitstash {

/// Returns the values of the namespaces that holds_pytools_data() names, by key, as a job on this
/// node would have found them. It fails if any part of a tier cannot be read, since the result
/// would lack entries.
Result<std::map<std::string, std::string>> read_pytools_data(Node& node);

} // namespace jitstash
