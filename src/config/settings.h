#pragma once

#include "config/declaration.h"
#include "os/environment.h"
#include "os/file_system.h"
#include "os/install.h"
#include "util/bytes.h"

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace jitstash {

enum class CacheMode : std::uint8_t { marked, all, none };
enum class ShareMode : std::uint8_t { readwrite, read, none };
enum class OnMiss : std::uint8_t { compile, warn, fail };

/// Who may use a tier that jitstash makes.
struct TierAccess {
  enum class Kind : std::uint8_t { owner, shared, group };

  Kind kind = Kind::owner;
  gid_t group = 0;
};

/// Whose entries may run, besides those that the default rule admits.
struct WiderTrust {
  bool everyone = false;
  std::set<uid_t> users;
  std::set<gid_t> groups;
  std::set<std::string> tiers;
};

struct MemoryLimit {
  std::optional<std::uint64_t> bytes;
  double share = 0.25; ///< Of the cgroup's or machine's memory, if there are no `bytes`.
};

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
  TierAccess create;
  WiderTrust trust;
  std::optional<std::vector<std::string>> stage; ///< Unset: those that match the command.
  std::uint64_t max_size = 5 * k_gib;
  std::uint64_t local_max_size = 2 * k_gib;
  OnMiss on_miss = OnMiss::compile;
  MemoryLimit memory_limit;
  std::size_t max_handles = 2048;
  std::vector<Declaration> frameworks; ///< The site's own.
};

struct SettingInfo {
  std::string_view key; ///< As in the TOML file.
  std::string_view value_name;
  std::string_view help;

  [[nodiscard]] std::string flag() const;
  [[nodiscard]] std::string variable() const;
  [[nodiscard]] bool is_list() const { return value_name == "DIRS"; }
  [[nodiscard]] bool has_items() const { return value_name == "LIST"; }
  [[nodiscard]] bool is_path() const {
    return is_list() || value_name == "DIR" || value_name == "FILE";
  }
};

inline constexpr std::array<SettingInfo, 16> k_settings{{
    {"path", "DIRS", "Tiers, colon-separated, searched in order [$SCRATCH/jitstash]"},
    {"write", "DIR", "The tier for new entries [the first writable one]"},
    {"create", "MODE", "How a missing tier is made: private, shared or group:NAME [private]"},
    {"local_dir", "DIR", "Node-local storage [job scratch, $TMPDIR, /tmp, /dev/shm]"},
    {"cache", "MODE", "What to cache: marked, all or none [marked]"},
    {"share", "MODE", "Use of the tiers: readwrite, read or none [readwrite]"},
    {"trust", "LIST", "Whose entries may run too: user:NAME, group:NAME, path:DIR, everyone"},
    {"stage", "LIST", "Directory caches to fill before a native program [those that match it]"},
    {"max_size", "SIZE", "What you may keep in the written tier [5 GiB]"},
    {"local_max_size", "SIZE", "What you may keep on the node [2 GiB]"},
    {"timeout", "SECONDS", "Deadline for a fetch from, or a publish to, a tier [10]"},
    {"on_miss", "MODE", "If something cacheable is compiled: compile, warn or fail [compile]"},
    {"report", "FILE", "Write this run's JSON report there; %r is the rank"},
    {"memory_limit", "SIZE", "The budget for all memory caches, or a percentage [25%]"},
    {"max_handles", "COUNT", "Open volumes kept by jitstash.cloudvolume.open [2048]"},
    {"config", "FILE", "Settings file [PREFIX/etc/jitstash.toml, /etc/jitstash.toml]"},
}};

/// Values by SettingInfo::key, as a user typed them.
using Flags = Variables;

/// Combines flags, variables and the settings file, in that order of precedence. It touches no
/// tier. Fails with `invalid` and a message for the user.
Result<Settings> load_settings(FileSystem& file_system, const Environment& environment,
                               const Install& install, const Flags& flags = {});

/// The declarations of the settings file, without resolving any other setting.
Result<std::vector<Declaration>> site_declarations(FileSystem& file_system,
                                                   const Environment& environment,
                                                   const Install& install, const Flags& flags);

/// The JITSTASH_* variables that give another process the same flags and variables. Relative
/// paths become absolute, while ~ and $NAME stay, to be expanded on that process's node.
Result<Variables> portable_settings(const Environment& environment, const Flags& flags);

/// Says once for each process what is wrong, and the `effect`. It is for a program that has no
/// launcher, and goes on.
void warn_of_wrong_setting(const Error& error, std::string_view effect);

/// Fails with `invalid` for a text such as s3://bucket/cache, which would read as two paths.
Result<void> refuse_url(std::string_view path, const std::string& source);

/// The error for a name that is no setting, with a suggestion where one is close.
Failure unknown_setting(std::string subject, std::string_view name);

} // namespace jitstash
