#pragma once

#include "config/settings.h"
#include "node/node.h"
#include "node/node_directory.h"

#include <span>

namespace jitstash {

/// Holds what every command starts from. Each reads the fields that its options set.
struct Invocation {
  Environment environment;
  Install install;
  Flags flags;
  std::vector<std::string> operands;
  std::span<char*> arguments; ///< This is the whole of main's argv.
  std::span<char*> command;   ///< This part of it is CMD.

  bool verbose = false;
  bool as_json = false;
  bool dry_run = false;
  bool force = false;
  bool repair = false;
  bool shared = false;
  bool all_users = false;
  std::string shell = "sh";
  std::string group;
  std::string output;
  std::string older_than;
  std::string via = "/tmp";
  std::string python = "python3";
  std::string directory;
  std::vector<std::string> from_users;
  std::vector<std::string> usage_from;
  std::string since;
  std::string job;
  bool lists_jobs = false;
  std::string framework;
  std::string label;
  std::string user;

  /// Loads the settings. The operands replace the path if `operands_are_tiers` and there are any.
  [[nodiscard]] Result<Context> context(bool operands_are_tiers = false) const;
  /// Opens the first operand, which must be a tier, or else the tier that jobs write.
  [[nodiscard]] Result<std::shared_ptr<const Tier>>
  named_or_written_tier(const Context& context) const;
  /// Opens the tiers of --usage-from.
  [[nodiscard]] Result<std::vector<std::shared_ptr<const Tier>>>
  usage_tiers(const Context& context) const;
  /// Returns the directory of the import hook, or an error for a command that needs it.
  [[nodiscard]] Result<std::string> hook_directory() const;
  /// Makes a path from the command line absolute. The shell has expanded it already.
  [[nodiscard]] Result<std::string> absolute(const std::string& path) const;
};

/// Returns the tiers of the path, whatever the settings say about using them.
std::vector<std::shared_ptr<const Tier>> tiers_of(const Context& context);

/// Returns null if there is no usable one.
std::shared_ptr<const NodeDirectory> node_directory_of(const Context& context);

/// With the value 1, a Python in which jitstash is installed loads the hook without PYTHONPATH.
constexpr const char* k_hook_variable = "JITSTASH_HOOK";

/// Puts the import hook first on PYTHONPATH, and sets k_hook_variable.
void add_hook(Variables& variables, const Install& install);

} // namespace jitstash
