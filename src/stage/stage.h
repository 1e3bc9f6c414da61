#pragma once

#include "node/node.h"
#include "util/mutex.h"
#include <atomic>

namespace jitstash {

/// Manages the frameworks' own cache directories on this node. It is thread-safe.
class Stage {
public:
  /// This variable lists the Python modules that a site's declarations name, for the import hook.
  static constexpr const char* k_modules_variable = "_JITSTASH_MODULES";

  /// The import hook reads no settings file. This variable tells it that imports may be on.
  static constexpr const char* k_imports_variable = "_JITSTASH_IMPORTS";

  /// Returns the value for k_modules_variable, which is "" if the declarations name no module.
  static std::string modules_of(const std::vector<Declaration>& declarations);

  explicit Stage(Node& node);

  /// Returns the variables that point the frameworks at this node, or turn their caches off, and
  /// that make children part of this run. An empty value means that the variable is to be unset. It
  /// makes the directories, keeps those that fill() has chosen, and touches no tier.
  [[nodiscard]] Variables variables(const Environment& environment) const;

  /// Fills a framework's directory, and returns the variable that names it. A `variant` is what
  /// else the files' names leave out, such as a version, and has a directory of its own.
  [[nodiscard]] Variables fill(std::string_view name, std::string_view variant,
                               const Environment& environment) const;
  /// Calls fill() for all frameworks that name the Python module.
  [[nodiscard]] Variables fill_for_module(std::string_view module,
                                          const Environment& environment) const;

  /// Stores the new files of the directories that the node's runs share as entries.
  void harvest() const;
  /// Does the same for this run's own directories, whose files are written in place. Call it only
  /// after the run has succeeded, since only then are they whole.
  void harvest_own() const;
  /// Records each file that ends with this run as a compile that could not be stored, with the
  /// reason. Under --on-miss fail it also records that no adapter saw those compiles.
  void report_unshared() const;
  /// Returns whether a cache that stays on the node has gained or lost a file at its top since
  /// `time`.
  [[nodiscard]] bool has_changed_since(Time time) const;

  /// Returns whether this process has put files into a directory that cannot show which were read.
  [[nodiscard]] bool has_filled() const { return m_has_filled; }
  /// Makes the directories that this process has given to frameworks again, if they were deleted.
  void restore() const;
  /// Removes the directories that end with the run.
  void end_run() const;

  /// Returns the directory that holds the frameworks' directories, or null if no place is safe.
  [[nodiscard]] const NodeDirectory* place() const { return m_place.get(); }
  [[nodiscard]] bool runs_code() const { return m_runs_code; }
  /// Returns whether the user has given the framework a directory, which is then left alone.
  static bool is_users_choice(const Declaration& declaration, const Environment& environment);

private:
  [[nodiscard]] bool can_assign(const Declaration& declaration,
                                const Environment& environment) const;
  [[nodiscard]] std::string parent_of_namespaces(const Declaration& declaration) const;
  [[nodiscard]] std::string unshared_directory(const Declaration& declaration) const;
  /// Returns the directory's path within place(), or "" for one that ends with the run and is not
  /// shared.
  [[nodiscard]] std::string directory_of(const Declaration& declaration,
                                         std::optional<std::string_view> filled_for,
                                         const Environment& environment) const;
  [[nodiscard]] Variables assign(const Declaration& declaration,
                                 const std::string& directory) const;
  [[nodiscard]] Result<void> make(const std::string& name, bool is_shared) const;
  void harvest(bool in_place) const;
  void harvest_in(const NodeDirectory& place, bool in_place) const;
  void note_unseen(const Declaration& declaration, std::string_view why) const;
  void note_switched_off(const Declaration& declaration, const Environment& environment) const;
  void repair_modes(const std::string& directory) const;

  Node* m_node;
  std::vector<Declaration> m_declarations;
  std::shared_ptr<const NodeDirectory> m_place;
  bool m_runs_code = false;
  bool m_is_full = false;
  bool m_moved_for_room = false;
  mutable std::atomic<bool> m_has_filled = false;
  /// It says for each directory whether it outlives the run.
  mutable std::map<std::string, bool> m_made GUARDED_BY(g_process_mutex);
  mutable Variables m_filled GUARDED_BY(g_process_mutex);
  /// These assigned directories are never shared with other nodes.
  mutable std::set<std::string> m_node_caches GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
