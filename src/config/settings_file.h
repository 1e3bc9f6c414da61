#pragma once

#include "config/settings.h"

namespace jitstash {

struct FileSetting {
  const SettingInfo* info;
  std::string text;   ///< As it would be written in a variable.
  std::string source; ///< File, line and key.
};

struct SettingsFile {
  std::vector<FileSetting> values;
  std::vector<Declaration> frameworks;
};

/// Reads a TOML settings file. Fails with `invalid` if its content is wrong.
Result<SettingsFile> read_settings_file(FileSystem& file_system, const std::string& path);

} // namespace jitstash
