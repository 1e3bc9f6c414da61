#pragma once

#include "os/file_system.h"

#include <string>
#include <vector>

namespace jitstash::memory {

// A worker is a process that was forked and ran no other program, or one that Python's
// multiprocessing or joblib started. Its group is read from /proc, and not from something
// inherited, because the parent may never have loaded jitstash.

/// Returns the ids from the head of this process's group down to this process. It is empty without
/// /proc.
std::vector<std::string> lineage_in_group(FileSystem& file_system);

/// Returns the ids of all workers below the process `head`, at any depth.
std::vector<std::string> workers_below(FileSystem& file_system, const std::string& head);

} // namespace jitstash::memory
