#pragma once

#include "cache/namespace_cache.h"
#include "imports/import_cache.h"
#include "run/lifecycle.h"
#include "util/mutex.h"

namespace jitstash {

/// A Session is the cache as a program's own process uses it, under one set of JITSTASH_*
/// variables. With no launcher on its node, it publishes and reports in the launcher's stead. It
/// lives until the process ends, and is thread-safe.
class Session {
public:
  /// Returns the session for Environment::of_job() as it is now. Fails with `invalid` for a wrong
  /// setting.
  static Result<Session*> current();

  /// Does what a launcher does after its command. It runs at exit, and may run earlier too.
  static void finish_all() noexcept;

  /// Warns through the current session's node, or else with warn_without_node().
  static void warn(std::string_view topic, const std::string& message, bool hides_compiles);

  /// Returns the report of what this process has done so far, under any settings.
  static Json report_so_far(const MemoryReport& memory);

  /// Returns the directory for this process's MemoryCounters, or "" if nobody would read them. A
  /// program that only uses memory caches, and has not asked for more, gets no session.
  static std::string memory_directory();

  /// Returns null if there is no usable node directory.
  [[nodiscard]] Node* node() const { return m_node.get(); }
  [[nodiscard]] const Stage* stage() const { return m_lifecycle ? &m_lifecycle->stage() : nullptr; }
  /// Returns null if nothing is cached.
  NamespaceCache* cache(std::string_view namespace_name);

  /// Returns null if imports are off. `environment` names the Python and its prefix.
  ImportCache* imports(std::string_view python_version, std::string_view environment);

  /// Returns the stamps of files, which need no session.
  static FileStamps& file_stamps();

  /// Returns the copies to read a file of jitstash's own install from, or null if the caller should
  /// read it. An install on a local disk gets no session for that.
  static StepCopies* copies_for(const std::string& path);

  /// The caller must call this after a put, so that a long run publishes once it goes quiet, and
  /// keeps the node within its limit.
  void note_put();

private:
  explicit Session(const Context& context);

  void do_maintenance();
  void finish();

  std::unique_ptr<Node> m_node;
  std::optional<RunLifecycle> m_lifecycle;
  std::map<std::string, std::unique_ptr<NamespaceCache>, std::less<>>
      m_caches GUARDED_BY(g_process_mutex);
  std::optional<StepCopies> m_copies;
  std::unique_ptr<ImportCache> m_imports GUARDED_BY(g_process_mutex);
  std::optional<RunWithoutNode> m_without_node;
  /// A thread of this process does the maintenance. It is 0 if none does.
  pid_t m_watched_by GUARDED_BY(g_process_mutex) = 0;
  /// There has been a put since the last maintenance.
  bool m_has_put GUARDED_BY(g_process_mutex) = false;
};

} // namespace jitstash
