#include "run/lifecycle.h"

#include "node/local_disk_usage.h"
#include "node/recent_jobs.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/memory_counters.h"
#include "run/report.h"
#include "run/warm_check.h"
#include "upkeep/eviction.h"
#include "usage/usage_records.h"
#include "util/quantity.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr Duration k_maintenance_interval = std::chrono::seconds(20);

std::string first_node_flag(const Job& job) { return "first node " + job.step; }

} // namespace

void run_guarded(const std::function<void()>& duty) {
  try {
    duty();
  } catch (const std::exception& error) {
    say(error.what());
  }
}

RunWithoutNode::RunWithoutNode(const Context& context, const Error& why, bool verbose)
    : m_events{Event::problem(Node::explain_failure(why), true)},
      m_needs_warm(context.settings.on_miss == OnMiss::fail), m_verbose(verbose),
      m_process(getpid()) {
  // With no node directory, the ranks have no other way to agree on who warns.
  if (context.job.first_on_node) say(m_events.front().detail);
  if (!context.settings.report.empty()) m_report.emplace(FileSystem::real(), context);
}

int RunWithoutNode::finish(const Outcome& outcome) {
  const auto status = m_needs_warm && outcome.exit_status == 0 ? k_not_warm : outcome.exit_status;
  if (std::exchange(m_process, 0) == getpid()) {
    if (const auto failure = m_report ? m_report->write(m_events, status, false) : std::nullopt) {
      say(*failure);
    }
    if (m_verbose) say_summary(m_events);
  }
  return status.value_or(0);
}

RunLifecycle::RunLifecycle(Node& node, StepMembership::Role role, bool verbose, std::string program)
    : m_node(&node), m_stage(node), m_membership(node, role), m_verbose(verbose),
      m_program(std::move(program)), m_process(getpid()),
      m_checks_size(role == StepMembership::Role::process || node.context().job.first_on_node),
      m_next_maintenance(deadline_in(k_maintenance_interval)) {
  node.locks().enter(node_in_use());
  if (role == StepMembership::Role::launcher) node.journal().stay_unnamed();
  const Settings& settings = node.settings();
  const Run& run = node.context().run;
  const File& root = node.directory().root();
  if (run.inherited && (!node.journal().is_recording() || settings.cache == CacheMode::none)) {
    best_effort(root.create(node_path::within(node_path::unseen(run), "process"), 0600));
  } else if (role == StepMembership::Role::launcher && settings.on_miss == OnMiss::fail) {
    best_effort(ensure_directory(root, node_path::unseen(run), 0700));
  }
  if (is_supervised()) return;
  // The ranks of a launcher on another node report only if each has a file of its own.
  if (!settings.report.empty() &&
      (!run.inherited || settings.report.find("%r") != std::string::npos)) {
    m_report.emplace(root.file_system(), node.context());
  }
  const bool checks_warmth = settings.on_miss != OnMiss::compile && !node.journal().is_recording();
  m_reports = verbose || m_report || checks_warmth;
  m_keeps_journal =
      m_reports || (!node.journal().is_recording() && settings.cache != CacheMode::none);
  if (m_keeps_journal) {
    node.journal().start(run, m_reports ? Journal::Precision::exact : Journal::Precision::sampled);
  }
}

bool RunLifecycle::is_maintenance_due() {
  if (m_quiet.is_due(*m_node)) m_is_quiet = true;
  const bool due = m_is_quiet || (m_checks_size && has_passed(m_next_maintenance));
  if (due) m_next_maintenance = deadline_in(k_maintenance_interval);
  return due;
}

void RunLifecycle::restore() const {
  run_guarded([this] {
    m_node->journal().restore();
    std::ignore = is_supervised(); // Any use of the locks moves them to the new file.
    m_stage.restore();
  });
}

void RunLifecycle::do_maintenance() {
  run_guarded([this] {
    const bool is_quiet = m_is_quiet.exchange(false);
    m_stage.harvest();
    const bool is_full =
        LocalDiskUsage(*m_node, m_stage.place(), false).bytes() > m_node->settings().local_max_size;
    if (is_quiet || is_full) {
      const Deadline deadline = deadline_in(m_node->settings().timeout);
      if (const auto published = publish(*m_node, Merging::allowed, Retry::later)) {
        limit_tier(*published, {}, deadline);
      }
    }
    if (is_full) LocalDiskUsage(*m_node, m_stage.place(), false).trim();
  });
}

void RunLifecycle::publish_now() {
  run_guarded([this] {
    m_stage.harvest();
    publish(*m_node, Merging::skipped, Retry::later);
  });
}

void RunLifecycle::close_journal(const Outcome& outcome) {
  m_node->journal().flush();
  // A forked child publishes, but the run is its parent's to end.
  if (m_process != getpid() || !std::exchange(m_keeps_journal, false)) return;
  run_guarded([&] {
    if (!m_node->context().run.inherited) {
      if (!outcome.failed()) m_stage.harvest_own();
      m_stage.report_unshared();
    }
    if (m_reports) m_stage.harvest();
    collect_memory_counters();
    m_events = m_node->journal().close();
  });
}

void RunLifecycle::collect_memory_counters() const {
  const File& root = m_node->directory().root();
  const std::string directory = m_node->journal().memory_directory();
  if (!root.status(directory)) return;
  const MemoryReport memory = MemoryCounters::read_all(root, directory);
  remove_tree(root, directory);
  if (memory.empty()) return;
  Event event{Event::Kind::memory, {}, {}, {}, {}};
  memory.encode(event.notes);
  m_node->journal().add(event);

  // A limit that is plainly too low has had its warning at the start.
  const MemoryUse& budget = memory.budget;
  if (budget.peak > 0 || budget.too_large == 0 || budget.limit == 0 ||
      m_node->settings().memory_limit.problem())
    return;
  if (std::ranges::none_of(memory.caches, [&](const auto& cache) {
        return cache.second.too_large > 0 && cache.second.limit >= budget.limit;
      })) {
    return;
  }
  m_node->warnings().warn(
      "memory limit",
      fmt::format("no entry fitted into the memory budget of {}, so memory caches kept "
                  "nothing. Raise JITSTASH_MEMORY_LIMIT.",
                  human_size(budget.limit)));
}

void RunLifecycle::take_late_events(UsageCollector* collector) {
  for (Event& event : m_node->journal().take_late()) {
    if (collector != nullptr) collector->add(event);
    if (m_reports) m_events.push_back(std::move(event));
  }
}

int RunLifecycle::finish(const Outcome& outcome) {
  close_journal(outcome);
  int status = outcome.exit_status.value_or(0);
  if (is_supervised()) return status;
  const bool is_own_run = m_process == getpid();
  m_node->locks().leave(node_in_use());
  run_guarded([&] { flag_first_node(); });
  const bool last = m_membership.leave();
  run_guarded([&] {
    // After a failure the other ranks may be killed before they get here.
    if (last || outcome.failed()) m_stage.harvest();
    if (last && is_own_run) {
      finish_step(outcome);
    } else if (last || outcome.failed()) {
      publish(*m_node, outcome.signalled ? Merging::skipped : Merging::allowed);
    }
  });
  if (!is_own_run) return status;
  run_guarded([&] {
    take_late_events(nullptr);
    if (std::exchange(m_reports, false)) status = report_outcome(outcome);
    // If the run began on another node, its last rank on this one removes its directories.
    const Context& context = m_node->context();
    if (!context.run.inherited || (last && !context.job.rank.empty())) m_stage.end_run();
  });
  return status;
}

void RunLifecycle::flag_first_node() const {
  const Job& job = m_node->context().job;
  if (job.on_first_node && !job.has_node_number && !job.rank.empty()) {
    m_node->job_flags().set(first_node_flag(job));
  }
}

bool RunLifecycle::is_on_first_node() const {
  const Job& job = m_node->context().job;
  return job.on_first_node ||
         (!job.has_node_number && m_node->job_flags().is_set(first_node_flag(job)));
}

void RunLifecycle::finish_step(const Outcome& outcome) {
  UsageCollector collector;
  const Time start = m_node->journal().collect(m_node->context().run.start,
                                               [&](const Event& event) { collector.add(event); });
  take_late_events(&collector);
  for (const auto& [namespace_name, ids] : collector.hits())
    note_use(m_node->directory(), namespace_name, ids);

  const Deadline deadline = deadline_in(m_node->settings().timeout);
  const auto published = publish(*m_node, outcome.signalled ? Merging::skipped : Merging::allowed);
  take_late_events(&collector);
  const Usage usage = collector.finish(
      start, m_node->directory().now(),
      {m_program, host_name(), m_node->context().job.number, m_node->settings().tiers});
  if (!usage.jobs.empty()) {
    add_recent_jobs(*m_node, usage);
    if (is_on_first_node()) {
      leave_usage_record(usage, !outcome.signalled, deadline);
    }
  }
  if (outcome.signalled) return;
  if (published) limit_tier(*published, usage, deadline);
  // A short program that used no cache is spared measuring the node's storage.
  const Time began = m_node->context().run.start;
  if (!usage.jobs.empty() || published ||
      m_node->directory().now() - began > k_maintenance_interval ||
      m_stage.has_changed_since(began)) {
    LocalDiskUsage(*m_node, m_stage.place(), true).trim();
  }
}

void RunLifecycle::leave_usage_record(const Usage& usage, bool may_fold, Deadline deadline) {
  for (const std::size_t index : m_node->tiers_to_write()) {
    if (!has_time(*m_node, deadline)) return;
    const auto& tier = m_node->tiers()[index];
    const auto left =
        AbandonableTask<void>(tier->path(), [tier, usage, may_fold,
                                             policy = WritePolicy::of(m_node->settings())] {
          return tier->open_own_usage(policy).and_then(
              [&](const auto& store) { return leave_usage(*store, usage, may_fold); });
        }).await(deadline);
    // A lost usage record is not worth a warning, but a timeout is.
    if (failed_as(left, ErrorKind::timeout))
      m_node->warnings().note_write_failure(*tier, left.error());
    if (!failed_as(left, &Error::is_refusal)) return;
  }
}

void RunLifecycle::limit_tier(const Published& published, const Usage& usage, Deadline deadline) {
  const auto& tier = m_node->tiers()[published.tier];
  if (m_node->warnings().is_down(*tier) || !has_time(*m_node, deadline)) return;
  const Settings& settings = m_node->settings();
  // It stops by itself a little early, since running out of time is no fault of the tier's.
  const Deadline soft = deadline - (settings.timeout / 8);
  const auto kept = AbandonableTask<void>(tier->path(), [=, most = settings.max_size,
                                                         lifetime = claim_lifetime(settings)] {
                      return keep_within(*tier, most, usage, published.server_time, lifetime, soft);
                    }).await(deadline);
  if (failed_as(kept, ErrorKind::timeout))
    m_node->warnings().note_write_failure(*tier, kept.error());
}

int RunLifecycle::report_outcome(const Outcome& outcome) {
  std::optional<int> status = outcome.exit_status;
  const OnMiss on_miss = m_node->settings().on_miss;
  const bool can_fail = on_miss == OnMiss::fail && status == 0;
  if (on_miss == OnMiss::fail && outcome.exit_status) {
    const std::string unseen = node_path::unseen(m_node->context().run);
    if (!m_node->directory().list(unseen).empty()) {
      m_events.push_back(
          Event::problem("a program of the run had other settings, or no cache.", true));
    }
    remove_tree(m_node->directory().root(), unseen);
  }
  const auto reason = why_not_warm(m_events, can_fail, m_stage.has_filled(), m_node->settings());
  if (on_miss != OnMiss::compile && reason) {
    if (can_fail) status = k_not_warm;
    // A run that fails has a topic of its own, so that it always prints its reason.
    m_node->warnings().warn(can_fail ? "miss " + m_node->context().run.id : "miss", *reason);
    std::ranges::move(m_node->journal().take_late(), std::back_inserter(m_events));
  }
  if (m_report) {
    const auto failure = m_report->write(m_events, status, m_node->any_tier_is_down());
    if (failure) m_node->warnings().warn("storage", *failure);
  }
  if (m_verbose) say_summary(m_events);
  return status.value_or(0);
}

} // namespace jitstash
