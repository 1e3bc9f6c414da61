#pragma once

#include "cache/namespace_cache.h"
#include "imports/public_file.h"
#include "imports/step_copies.h"

namespace jitstash {

/// Describes one call of Python's compiler. The views need to last only for the call that takes it.
struct ModuleSource {
  std::string_view path;
  std::string_view text;
  std::string_view compiler; ///< It names the build of Python, and the options that shape its code.
};

/// Answers the reads of Python's import system; docs/imports.md says why the answers are right.
/// Listings and sources come from the step's copies, and bytecode through the tiers. It is
/// thread-safe.
///
/// A result is empty if Python should read the real file itself.
class ImportCache {
public:
  /// All arguments must outlive this object.
  ImportCache(Node& node, NamespaceCache& entries, FileStamps& stamps, StepCopies& copies)
      : m_node(&node), m_entries(&entries), m_stamps(&stamps), m_copies(&copies) {}

  /// Returns the names in the directory, each followed by a null byte.
  std::optional<std::string> list(const std::string& directory);
  std::optional<std::string> read_source(const std::string& path);
  /// Returns the .pyc file of that source, whose header Python has yet to check.
  std::optional<Value> read_bytecode(const std::string& source, const std::string& pyc);

  /// Returns what the compiler gave for that source, or else a lock for which others wait.
  Lookup find_compiled(const ModuleSource& source, const std::function<bool()>& interrupted);
  /// Stores the compiler's result. With no `code`, nobody waits for that source again.
  void keep_compiled(const ModuleSource& source, std::string_view code, Duration compile_time);

  /// Makes this process ask the server again for each directory and source that it goes on to use.
  void forget();

private:
  bool is_served(const std::string& path);
  bool are_tiers_local();
  bool is_checked(const std::string& directory);
  bool is_public(const std::string& path);

  Node* m_node;
  NamespaceCache* m_entries;
  FileStamps* m_stamps;
  StepCopies* m_copies;
  std::optional<bool> m_are_tiers_local GUARDED_BY(g_process_mutex);
  /// The server was asked in this step for these directories, and for their __pycache__.
  std::set<std::string> m_checked GUARDED_BY(g_process_mutex);
  /// A thread takes it out while it uses it.
  std::unique_ptr<PublicFiles> m_public GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
