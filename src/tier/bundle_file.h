#pragma once

#include "pack/bundle.h"

namespace jitstash {

/// Writes a bundle under a temporary name beside `path`, with what `fill` adds, and renames it.
/// `fill` returns whether the bundle is complete.
Result<void> write_bundle(FileSystem& file_system, const std::string& path, mode_t mode,
                          const std::function<Result<bool>(BundleWriter&)>& fill);

} // namespace jitstash
