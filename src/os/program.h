#pragma once

#include "os/environment.h"
#include "os/file_system.h"

#include <vector>

namespace jitstash {

/// The libraries that the program itself names, as execvp would find it. Empty for a script, a
/// static or 32-bit program, and one that cannot be read.
std::vector<std::string> linked_libraries(FileSystem& file_system, const Environment& environment,
                                          const std::string& command);

} // namespace jitstash
