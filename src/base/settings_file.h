#pragma once

#include "base/settings.h"

namespace jitstash {

struct FileSetting {
  const SettingInfo* info;
  std::string text;   ///< As it would be written in a variable.
  std::string source; ///< File, line and key.
};

/// Reads a TOML settings file. Fails with `invalid` if its content is wrong.
Result<std::vector<FileSetting>> read_settings_file(FileSystem& file_system,
                                                    const std::string& path);

} // namespace jitstash
