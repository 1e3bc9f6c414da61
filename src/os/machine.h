#pragma once

#include "os/file_system.h"

#include <string>

namespace jitstash {

/// Returns a text that is the same for processors of one model with the same instruction sets
/// enabled.
const std::string& cpu_identity();

/// Returns the processor's model, as people know it.
std::string cpu_name();

std::string host_name();

/// Returns the versions of NVIDIA's and AMD's kernel drivers, or "" if neither is loaded.
std::string gpu_driver_identity(FileSystem& file_system);

std::string libc_identity();

/// Returns when the machine started. Files that are older may have lost their content in a crash.
Time boot_time(FileSystem& file_system);

} // namespace jitstash
