#pragma once

#include "config/settings.h"
#include "os/file_system.h"

#include <cstdint>
#include <string>

namespace jitstash {

/// Returns the machine's memory, or the lowest limit of this process's cgroup and those above it.
/// `root` is for tests.
std::uint64_t usable_memory(FileSystem& file_system, const std::string& root = "");

/// A size is for each rank. A percentage is for the node, whose ranks split it.
std::uint64_t limit_in_bytes(const MemoryLimit& limit, FileSystem& file_system,
                             const Environment& environment);

} // namespace jitstash
