#include "cli/commands.h"
#include "cli/nested_command.h"
#include "config/catalog.h"
#include "launcher/supervisor.h"
#include "os/process.h"
#include "run/lifecycle.h"
#include "util/text.h"
#include "util/threads.h"

namespace jitstash {
namespace {

/// Runs RunLifecycle's slow work on other threads, since signals wait while the launcher is busy.
class Background {
public:
  explicit Background(RunLifecycle& lifecycle) : m_lifecycle(&lifecycle) {}

  void on_tick() {
    m_lifecycle->restore();
    if (m_terminated || m_busy || !m_lifecycle->is_maintenance_due()) return;
    if (m_maintenance.joinable()) m_maintenance.join();
    m_busy = true;
    auto thread = start_thread([this] {
      m_lifecycle->do_maintenance();
      m_busy = false;
    });
    if (thread) {
      m_maintenance = std::move(*thread);
    } else {
      m_busy = false;
    }
  }

  void on_terminate() {
    if (std::exchange(m_terminated, true)) return;
    if (auto thread = start_thread([this] { m_lifecycle->publish_now(); })) {
      m_publisher = std::move(*thread);
    }
  }

  void join() {
    for (std::thread* thread : {&m_maintenance, &m_publisher}) {
      if (thread->joinable()) thread->join();
    }
  }

private:
  RunLifecycle* m_lifecycle;
  bool m_terminated = false;
  std::atomic<bool> m_busy = false;
  std::thread m_maintenance;
  std::thread m_publisher;
};

Result<Ending> launch(const Invocation& invocation, const Variables& changes,
                      const Supervision& supervision) {
  Variables variables = invocation.environment.variables;
  for (const auto& [name, value] : changes) {
    variables.erase(name);
    if (!value.empty()) variables.emplace(name, value);
  }
  add_hook(variables, invocation.install);
  const auto own_words =
      invocation.arguments.first(invocation.arguments.size() - invocation.command.size());
  return supervise(own_words, invocation.command, variables, supervision);
}

} // namespace

Result<int> command_run(const Invocation& invocation) {
  FileSystem& file_system = FileSystem::real();
  const Environment& environment = invocation.environment;
  const Context context = TRY(invocation.context());
  Variables variables = TRY(portable_settings(environment, invocation.flags));

  const auto node = Node::open(file_system, context);
  if (!node) {
    RunWithoutNode run(context, node.error(), invocation.verbose);
    variables[Run::k_variable] = context.run.id;
    const Ending ending =
        TRY(launch(invocation, variables, {QuietTimer::k_interval, [] {}, [] {}}));
    const int status = run.finish({ending.exit_status, ending.signal != 0});
    return ending.signal != 0 ? ending.repeat() : status;
  }

  RunLifecycle lifecycle(**node, StepMembership::Role::launcher, invocation.verbose,
                         program_name({invocation.command.begin(), invocation.command.end()}));
  if (const auto problem = context.settings.memory_limit.problem()) {
    (*node)->warnings().warn("memory limit", problem->message());
  }

  for (const auto& name :
       staged_for(file_system, context.settings, environment, invocation.command.front())) {
    std::ignore = lifecycle.stage().fill(name, {}, environment);
  }
  variables.merge(lifecycle.stage().variables(environment));
  for (auto& [name, value] : reach_nested_command(invocation, **node, lifecycle.stage())) {
    variables[name] = std::move(value);
  }
  Background background(lifecycle);
  const auto ending = launch(
      invocation, variables,
      {QuietTimer::k_interval, [&] { background.on_tick(); }, [&] { background.on_terminate(); }});
  background.join();
  TRY(ending);
  const int status =
      lifecycle.finish({ending->exit_status, ending->terminated || ending->signal != 0});
  return ending->signal != 0 ? ending->repeat() : status;
}

} // namespace jitstash
