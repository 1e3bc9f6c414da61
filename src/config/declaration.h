#pragma once

#include "os/environment.h"

#include <string>
#include <vector>

namespace jitstash {

/// A cache that can only be given a directory: one [framework.NAME] table. docs/staging.md is the
/// reference.
struct Declaration {
  std::string name;
  std::string variable;
  std::vector<std::string> files; ///< Patterns of finished files. With none, nothing is shared.
  std::vector<std::string> depends_on;
  std::vector<std::string> unshared_with; ///< Variables with which the directory ends with the run.
  std::vector<std::string> without_adapter; ///< Patterns of files that show an unseen compile.
  std::vector<std::string> programs;
  std::vector<std::string> libraries;
  std::vector<std::string> modules;
  std::int64_t key_version = 1;
  bool ends_with_run = false;
  bool in_place = false;
  bool executable = false;
  bool needs_variant = false;
  bool harvest_unfilled = false;
  bool makes_directory = false;
  Variables set;
  Variables off;

  bool operator==(const Declaration&) const = default;
};

/// The [framework.NAME] tables of a TOML text. Fails with `invalid`.
Result<std::vector<Declaration>> parse_declarations(const std::string& text,
                                                    const std::string& path);

} // namespace jitstash
