#pragma once

#include "os/environment.h"
#include "os/file_system.h"

#include <vector>

namespace jitstash {

/// Returns the libraries that the program itself names. It finds the program as execvp would. A
/// script, a static or 32-bit program, and one that cannot be read have none.
std::vector<std::string> linked_libraries(FileSystem& file_system, const Environment& environment,
                                          const std::string& command);

} // namespace jitstash
