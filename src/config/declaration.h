#pragma once

#include "os/environment.h"

#include <string>
#include <vector>

namespace jitstash {

/// Holds one [framework.NAME] table, which says how to move a framework's cache, and which of its
/// files may be shared. docs/staging.md explains each key.
struct Declaration {
  std::string name;
  std::string adapter; ///< A site's declaration cannot change this, or `self_test`.
  std::vector<std::string> packages;
  std::vector<std::string> home_caches;
  std::string self_test; ///< This names a script in the Python package's selftest directory.
  std::string variable;
  std::vector<std::string> files;
  std::vector<std::string> depends_on;
  std::vector<std::string> unshared_with;
  std::vector<std::string> without_adapter;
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
  bool shares_when_off = false;
  Variables set;
  Variables off;

  /// Returns the name by which users know the framework.
  [[nodiscard]] std::string title() const;
  /// Returns the first variable of `off` that has its value for off, or "" if none has.
  [[nodiscard]] std::string switched_off_by(const Environment& environment) const;

  bool operator==(const Declaration&) const = default;
};

/// Parses the [framework.NAME] tables of a TOML text. Fails with `invalid`.
Result<std::vector<Declaration>> parse_declarations(const std::string& text,
                                                    const std::string& path);

} // namespace jitstash
