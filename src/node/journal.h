#pragma once

#include "node/locks.h"
#include "node/node_directory.h"
#include "pack/record.h"
#include "usage/event.h"
#include "usage/import_events.h"
#include "usage/run_summary.h"
#include "util/digest_set.h"
#include "util/mutex.h"

namespace jitstash {

/// Records what happened in one run on this node. Its processes append to one file as they go, so
/// that the report is right even if one of them is killed. It is thread-safe.
class Journal {
public:
  enum class Precision : std::uint8_t {
    exact,   ///< Somebody wants a report.
    sampled, ///< A burst of hits is written in one piece, and a kill may lose its end.
  };

  /// Joins the run's journal if it has one on this node. Otherwise it records nothing.
  Journal(const NodeDirectory& directory, Locks& locks, const Run& run);

  [[nodiscard]] bool is_recording() const { return !m_name.empty(); }

  /// Starts a journal, which stays this process's until close(). The run's other processes join
  /// it if it is the first here and `run` has not begun elsewhere.
  void start(const Run& run, Precision precision);
  /// Makes the file again if it was deleted, so that further processes can join.
  void restore() const;
  /// Leaves the file for collect(), and returns its events if it is exact. Further events stay in
  /// memory, for take_late().
  std::vector<Event> close();
  std::vector<Event> take_late();
  /// Visits the events of the node's journals that are closed, or whose process is dead, and
  /// removes those journals. Returns the earliest of `start` and the times at which their runs
  /// began.
  Time collect(Time start, const std::function<void(const Event&)>& visit) const;

  void add(const Event& event);
  /// Counts each entry once for each process: reading it again saves no further compile.
  void add_hit(const Digest& id, const std::string& namespace_name, Duration saved,
               std::string_view package, std::string_view source);
  void add_compile(const EntryInfo& info, std::string_view why_not_stored, bool stays_on_node);
  void flush();
  /// A launcher calls this, so that it does not count as a program of its run.
  void stay_unnamed() { m_has_named_program = true; }

  /// Returns the directory for the MemoryCounters of the journal's processes.
  [[nodiscard]] std::string memory_directory() const;
  /// Returns the sum of what this process has added to any journal.
  static RunSummary summary_of_process();

private:
  void record(const Event& event);
  ImportEvents& imports() REQUIRES(g_process_mutex);
  bool first_use(const Digest& id);
  [[nodiscard]] bool is_sampled() const;
  [[nodiscard]] Result<File> open_to_append() const;
  [[nodiscard]] std::vector<Event> read_back() const;
  void append(std::string_view lines, bool may_wait);

  const NodeDirectory* m_directory;
  Locks* m_locks;
  std::string m_name;
  bool m_has_joined = false;     ///< Another process has started it.
  std::optional<File> m_started; ///< It keeps an exact journal readable after the file is deleted.
  pid_t m_process;
  std::atomic<bool> m_has_named_program = false;
  DigestSet m_used GUARDED_BY(g_process_mutex);
  ImportEvents m_imports GUARDED_BY(g_process_mutex);
  pid_t m_process_of_imports GUARDED_BY(g_process_mutex) = 0;
  std::string m_unwritten GUARDED_BY(g_process_mutex);
  Deadline m_burst_end GUARDED_BY(g_process_mutex);
  std::optional<std::vector<Event>> m_late GUARDED_BY(g_process_mutex); ///< close() sets it.
};

} // namespace jitstash
