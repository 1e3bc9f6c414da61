#pragma once

#include "base/environment.h"
#include "base/file_system.h"
#include "base/install.h"

#include <array>
#include <string>
#include <vector>

namespace jitstash {

enum class CacheMode : std::uint8_t { marked, all, none };
enum class ShareMode : std::uint8_t { readwrite, read, none };

/// All paths are absolute. docs/settings.md is the reference.
struct Settings {
  std::vector<std::string> tiers; ///< In search order. Includes `write`.
  bool tier_is_fallback = false;  ///< No path and no $SCRATCH: the tier is on this machine.
  std::string write;
  std::string local_dir;
  CacheMode cache = CacheMode::marked;
  ShareMode share = ShareMode::readwrite;
  Duration timeout = std::chrono::seconds(10);
  std::string report;
};

struct SettingInfo {
  std::string_view key; ///< As in the TOML file.
  std::string_view value_name;
  std::string_view help;

  [[nodiscard]] std::string flag() const;
  [[nodiscard]] std::string variable() const;
  [[nodiscard]] bool is_list() const { return value_name == "DIRS"; }
  [[nodiscard]] bool is_path() const {
    return is_list() || value_name == "DIR" || value_name == "FILE";
  }
};

inline constexpr std::array<SettingInfo, 8> k_settings{{
    {"path", "DIRS", "Tiers, colon-separated, searched in order [$SCRATCH/jitstash]"},
    {"write", "DIR", "The tier for new entries [the first writable one]"},
    {"local_dir", "DIR", "Node-local storage [job scratch, $TMPDIR, /tmp, /dev/shm]"},
    {"cache", "MODE", "What to cache: marked, all or none [marked]"},
    {"share", "MODE", "Use of the tiers: readwrite, read or none [readwrite]"},
    {"timeout", "SECONDS", "Deadline for a fetch from, or a publish to, a tier [10]"},
    {"report", "FILE", "Write this run's JSON report there; %r is the rank"},
    {"config", "FILE", "Settings file [PREFIX/etc/jitstash.toml, /etc/jitstash.toml]"},
}};

/// Values by SettingInfo::key, as a user typed them.
using Flags = Variables;

/// Combines flags, variables and the settings file, in that order of precedence. It touches no
/// tier. Fails with `invalid` and a message for the user.
Result<Settings> load_settings(FileSystem& file_system, const Environment& environment,
                               const Install& install, const Flags& flags = {});

/// The JITSTASH_* variables that give another process the same flags and variables. Relative
/// paths become absolute, while ~ and $NAME stay, to be expanded on that process's node.
Result<Variables> portable_settings(const Environment& environment, const Flags& flags);

/// The error for a name that is no setting, with a suggestion where one is close.
Failure unknown_setting(std::string subject, std::string_view name);

} // namespace jitstash
