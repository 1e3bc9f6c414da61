#pragma once

#include "os/file_system.h"

#include <string>

namespace jitstash::memory {

/// Returns a name that a process has in common with its workers, and with no other process.
///
/// A worker is a process that was forked and ran no other program, or one that Python's
/// multiprocessing or joblib started. The name comes from /proc, and not from something inherited,
/// because the parent may never have loaded jitstash.
std::string worker_group_name(FileSystem& file_system);

} // namespace jitstash::memory
