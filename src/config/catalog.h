#pragma once

#include "config/settings.h"

namespace jitstash {

/// Returns the built-in declarations and the site's, which replace built-in ones of the same name.
std::vector<Declaration> catalog(const Settings& settings);

/// Returns what stands before a namespace's version, such as "numba" for "numba-0.61.2-k1".
std::string framework_of(std::string_view namespace_name);

/// Version 0.1 stored programs' own pytools dictionaries in these namespaces. They are not caches,
/// so nothing evicts them, and only their whole name clears them.
bool holds_pytools_data(std::string_view namespace_name);

/// Fails with `invalid` if the stage setting names what nobody has declared.
Result<void> check_stage_setting(const Settings& settings);

/// Names the caches to fill before `command` starts: those of the stage setting, or else those that
/// match the command's name or the libraries that it is linked with.
std::vector<std::string> staged_for(FileSystem& file_system, const Settings& settings,
                                    const Environment& environment, const std::string& command);

} // namespace jitstash
