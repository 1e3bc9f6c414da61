#pragma once

#include "node/step_membership.h"
#include "run/report.h"
#include "stage/stage.h"
#include "sync/publish.h"
#include "usage/usage.h"
#include "usage/usage_collector.h"

#include <atomic>

namespace jitstash {

/// Says how a run's program ended.
struct Outcome {
  std::optional<int> exit_status; ///< A process that has no launcher does not know it.
  bool signalled = false;

  [[nodiscard]] bool failed() const { return signalled || exit_status.value_or(0) != 0; }
};

/// Runs work of jitstash's own, and prints an exception instead of passing it on.
void run_guarded(const std::function<void()>& duty);

/// Replaces RunLifecycle on a node that has no usable directory. It caches nothing, and says so.
class RunWithoutNode {
public:
  RunWithoutNode(const Context& context, const Error& why, bool verbose);

  /// Writes the report, and returns the exit status. It may be called again.
  int finish(const Outcome& outcome);

private:
  std::vector<Event> m_events;
  std::optional<ReportFile> m_report;
  bool m_needs_warm;
  bool m_verbose;
  pid_t m_process;
};

/// Harvests, publishes, trims and reports during and after a run. The launcher has one, and so has
/// a process with no launcher. Nothing that goes wrong here changes the program's outcome.
class RunLifecycle {
public:
  /// `verbose` asks for a summary at the end. `program` is the name of the run's command.
  RunLifecycle(Node& node, StepMembership::Role role, bool verbose, std::string program = {});

  [[nodiscard]] const Stage& stage() const { return m_stage; }
  /// Returns whether a launcher on this node does all this instead.
  [[nodiscard]] bool is_supervised() const { return m_membership.is_supervised(); }

  /// One thread must call this every QuietTimer::k_interval. It does not block.
  bool is_maintenance_due();
  /// Makes what the run needs in the node directory again, if that was deleted. It does not block.
  void restore() const;
  /// Harvests, publishes if compiling has gone quiet, and keeps the node within its limit.
  void do_maintenance();
  /// Harvests and publishes without merging, for use when SIGKILL is near.
  void publish_now();

  /// Does the first part of finish(). A process with several lifecycles calls it on each before it
  /// finishes any, since the first to finish collects all journals.
  void close_journal(const Outcome& outcome);
  /// Does all that ends a run, and returns its exit status. It may be called again.
  int finish(const Outcome& outcome);

private:
  /// Where no launcher numbers the nodes, rank 0 tells the node's other ranks that theirs is first.
  void flag_first_node() const;
  [[nodiscard]] bool is_on_first_node() const;
  void collect_memory_counters() const;
  void finish_step(const Outcome& outcome);
  void leave_usage_record(const Usage& usage, bool may_fold, Deadline deadline);
  void limit_tier(const Published& published, const Usage& usage, Deadline deadline);
  int report_outcome(const Outcome& outcome);
  void take_late_events(UsageCollector* collector);

  Node* m_node;
  Stage m_stage;
  StepMembership m_membership;
  bool m_verbose;
  std::string m_program;
  pid_t m_process;
  bool m_keeps_journal = false;
  bool m_checks_size;
  std::optional<ReportFile> m_report;
  std::vector<Event> m_events;
  bool m_reports = false; ///< Somebody wants this run's own events.
  QuietTimer m_quiet;
  std::atomic<bool> m_is_quiet = false;
  Deadline m_next_maintenance;
};

} // namespace jitstash
