#pragma once

#include "os/file_system.h"

#include <string>

namespace jitstash {

/// The same for processors of one model with the same instruction sets enabled.
const std::string& cpu_identity();

/// The versions of NVIDIA's and AMD's kernel drivers. Empty if neither is loaded.
std::string gpu_driver_identity(FileSystem& file_system);

std::string libc_identity();

/// Files that were written before it may have lost their content in a crash.
Time boot_time(FileSystem& file_system);

} // namespace jitstash
