#pragma once

#include "config/setting_table.h"

namespace jitstash {

struct FileSetting {
  const SettingInfo* info;
  std::string text;   ///< It is written as it would be in a variable.
  std::string source; ///< This names the file, the line and the key.
};

struct SettingsFile {
  std::string path;
  std::vector<FileSetting> values;
  std::vector<Declaration> frameworks;
};

/// Reads a TOML settings file. Fails with `invalid` if its content is wrong.
Result<SettingsFile> read_settings_file(FileSystem& file_system, const std::string& path);

} // namespace jitstash
