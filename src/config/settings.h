#pragma once

#include "config/declaration.h"
#include "os/environment.h"
#include "os/file_system.h"
#include "os/install.h"
#include "util/bytes.h"

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace jitstash {

enum class CacheMode : std::uint8_t { marked, all, none };
enum class ShareMode : std::uint8_t { readwrite, read, none };
enum class OnMiss : std::uint8_t { compile, warn, fail };

/// Says who may use a tier that jitstash makes.
struct TierAccess {
  enum class Kind : std::uint8_t { owner, shared, group };

  Kind kind = Kind::owner;
  gid_t group = 0;

  bool operator==(const TierAccess&) const = default;
};

/// Says whose entries may run, besides those that the default rule admits.
struct WiderTrust {
  bool everyone = false;
  std::set<uid_t> users;
  std::set<gid_t> groups;
  std::set<std::string> tiers;

  bool operator==(const WiderTrust&) const = default;
};

struct MemoryLimit {
  std::optional<std::uint64_t> bytes;
  double share = 0.25; ///< Without `bytes`, the limit is this part of the usable memory.

  struct Problem {
    std::string what;
    std::string fix;

    [[nodiscard]] std::string message() const { return what + ". " + fix; }
  };

  /// Returns a problem if the limit is too low for any entry, and is not 0.
  [[nodiscard]] std::optional<Problem> problem() const;
  bool operator==(const MemoryLimit&) const = default;
};

constexpr const char* k_log_to_stderr = "stderr";

/// All paths are absolute. docs/settings.md is the reference.
struct Settings {
  std::vector<std::string> tiers; ///< They are in search order, and include `write`.
  bool tier_is_fallback = false;  ///< With no path and no $SCRATCH, the tier is on this machine.
  std::string write;
  std::string local_dir;
  CacheMode cache = CacheMode::marked;
  ShareMode share = ShareMode::readwrite;
  Duration timeout = std::chrono::seconds(10);
  std::string report;
  std::string log; ///< It is a file, k_log_to_stderr, or empty.
  TierAccess create;
  WiderTrust trust;
  std::optional<std::vector<std::string>> stage; ///< If unset, the command decides.
  bool imports = false;
  std::uint64_t max_size = 5 * k_gib;
  std::uint64_t local_max_size = 2 * k_gib;
  OnMiss on_miss = OnMiss::compile;
  MemoryLimit memory_limit;
  std::size_t max_handles = 2048;
  std::string file; ///< This settings file was read. It is empty if there was none.
  std::vector<Declaration> frameworks; ///< The settings file declares these.

  bool operator==(const Settings&) const = default;
};

/// Flags hold values as a user typed them, by the key of their setting.
using Flags = Variables;

/// Combines flags, variables and the settings file, in that order of precedence. It touches no
/// tier. Fails with `invalid` and a message for the user.
Result<Settings> load_settings(FileSystem& file_system, const Environment& environment,
                               const Install& install, const Flags& flags = {});

/// Says where a setting's value has come from.
struct SettingOrigin {
  enum class Kind : std::uint8_t { flag, variable, file };

  Kind kind;
  std::string source; ///< This names the flag, the variable, or the file and its line.
  std::string text;   ///< This is the value before ~ and $NAME are expanded.
};

/// Returns the origins of the settings that load_settings() would not leave at their defaults.
Result<std::map<std::string, SettingOrigin, std::less<>>>
setting_origins(FileSystem& file_system, const Environment& environment, const Install& install,
                const Flags& flags);

/// Returns the declarations of the settings file, without resolving any other setting.
Result<std::vector<Declaration>> site_declarations(FileSystem& file_system,
                                                   const Environment& environment,
                                                   const Install& install, const Flags& flags);

/// Returns the JITSTASH_* variables that give another process these flags and variables. Relative
/// paths become absolute, while ~ and $NAME stay, to be expanded on that process's node.
Result<Variables> portable_settings(const Environment& environment, const Flags& flags);

/// Says once for each process what is wrong, and the `effect`. It is for a program that has no
/// launcher, and goes on.
void warn_of_wrong_setting(const Error& error, std::string_view effect);

/// Fails with `invalid` for a text such as s3://bucket/cache, which would read as two paths.
Result<void> refuse_url(std::string_view path, const std::string& source);

} // namespace jitstash
