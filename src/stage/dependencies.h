#pragma once

#include "os/environment.h"
#include "os/file_system.h"

namespace jitstash {

/// Returns the present value of an item of a declaration's `depends_on`.
std::string identity_of(const std::string& item, FileSystem& file_system,
                        const Environment& environment);

/// Returns the variable that the item reads, or "".
std::string variable_in(std::string_view item);

} // namespace jitstash
