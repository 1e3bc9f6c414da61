#pragma once

#include "cache/node.h"

namespace jitstash {

/// The frameworks' own cache directories on this node. It is thread-safe.
class Stage {
public:
  /// Lists the Python modules that a site's declarations name, for the import hook.
  static constexpr const char* k_modules_variable = "_JITSTASH_MODULES";

  explicit Stage(Node& node);

  /// What points the frameworks at this node, or turns their caches off, and makes children part
  /// of this run. It makes the directories, and touches no tier.
  [[nodiscard]] Variables variables(const Environment& environment) const;

  /// Fills a framework's directory, and returns the variable that names it. A `variant` is what
  /// else the files' names leave out, such as a version, and has a directory of its own.
  [[nodiscard]] Variables fill(std::string_view name, std::string_view variant,
                               const Environment& environment) const;
  /// The same for all frameworks that name the Python module.
  [[nodiscard]] Variables fill_for_module(std::string_view module,
                                          const Environment& environment) const;

  /// Harvests every directory on the node. See StagedDirectory::harvest().
  void harvest(bool succeeded) const;

  /// Removes the directories that end with the run.
  void end_run() const;

  /// Where the directories are. Null if no place is safe.
  [[nodiscard]] const NodeDirectory* place() const { return m_place.get(); }
  [[nodiscard]] bool runs_code() const { return m_runs_code; }
  /// Whether the user has given the framework a directory, which is then left alone.
  static bool is_users_choice(const Declaration& declaration, const Environment& environment);

private:
  [[nodiscard]] bool can_lend(const Declaration& declaration, const Environment& environment) const;
  /// Empty if the directory ends with the run.
  [[nodiscard]] std::string space_of(const Declaration& declaration, std::string_view variant,
                                     const Environment& environment) const;
  [[nodiscard]] Variables lend(const Declaration& declaration, const std::string& space) const;

  Node* m_node;
  std::vector<Declaration> m_declarations;
  std::shared_ptr<const NodeDirectory> m_place;
  bool m_runs_code = false;
};

} // namespace jitstash
