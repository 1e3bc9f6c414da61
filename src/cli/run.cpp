#include "base/text.h"
#include "base/threads.h"
#include "cache/attendance.h"
#include "cache/publish.h"
#include "cache/report.h"
#include "cli/commands.h"
#include "cli/supervisor.h"
#include "stage/catalog.h"
#include "stage/stage.h"

namespace jitstash {
namespace {

/// The launcher's duties to the cache. Nothing that goes wrong in them changes CMD's outcome.
class Steward {
public:
  Steward(std::unique_ptr<Node> node, bool verbose)
      : m_node(std::move(node)), m_stage(*m_node),
        m_attendance(*m_node, Attendance::Role::launcher), m_verbose(verbose) {
    if (verbose || !m_node->settings().report.empty()) {
      m_node->journal().start(m_node->context().run.id);
    }
  }

  [[nodiscard]] Variables prepare(const Environment& environment,
                                  const std::string& command) const {
    Variables variables = m_stage.variables(environment);
    for (const auto& name :
         staged_for(FileSystem::real(), m_node->settings(), environment, command)) {
      std::ignore = m_stage.fill(name, {}, environment);
    }
    return variables;
  }

  void on_tick() {
    if (!m_terminated && m_quiet.is_due(*m_node)) publish_meanwhile(Merging::allowed);
  }

  void on_terminate() {
    if (!std::exchange(m_terminated, true)) publish_meanwhile(Merging::skipped);
  }

  void finish(const Ending& ending) {
    for (auto& thread : m_publishers) thread.join();
    const bool last = m_attendance.leave();
    const bool signalled = ending.terminated || ending.signal != 0;
    guarded([&] { m_stage.harvest(last && !signalled && ending.exit_status == 0); });
    // After a failure the other ranks may be killed before they get here.
    if (last || signalled || ending.exit_status != 0) {
      guarded([&] { publish(*m_node, signalled ? Merging::skipped : Merging::allowed); });
    }
    guarded([&] {
      const auto events = m_node->journal().finish();
      write_report(*m_node, events, ending.exit_status);
      if (m_verbose) say(summary_line(events));
      m_stage.end_run();
    });
  }

private:
  static void guarded(const std::function<void()>& duty) {
    try {
      duty();
    } catch (const std::exception& error) {
      say(error.what());
    }
  }

  void publish_meanwhile(Merging merging) {
    auto thread = start_thread([this, merging] {
      guarded([&] {
        m_stage.harvest(false);
        publish(*m_node, merging, Retry::later);
      });
    });
    if (thread) m_publishers.push_back(std::move(*thread));
  }

  std::unique_ptr<Node> m_node;
  Stage m_stage;
  Attendance m_attendance;
  bool m_verbose;
  bool m_terminated = false;
  QuietTimer m_quiet;
  std::vector<std::thread> m_publishers;
};

void add_hook(Variables& variables, const Install& install) {
  const auto hook = install.hook_directory(FileSystem::real());
  if (!hook) return; // An install without the Python package serves native programs only.
  std::string& path = variables["PYTHONPATH"];
  if (path == *hook || path.starts_with(*hook + ':')) return;
  path = path.empty() ? *hook : *hook + ':' + path; // An empty part is the working directory.
}

} // namespace

Result<int> command_run(const Invocation& invocation, std::span<char*> arguments,
                        std::span<char*> command, bool verbose) {
  FileSystem& file_system = FileSystem::real();
  const auto& [environment, install, flags] = invocation;
  Settings settings = TRY(load_settings(file_system, environment, install, flags));
  TRY(check_stage_setting(settings));
  const Context context =
      Context::of(std::move(settings), Run::begin(file_system.now()), environment, install);

  Variables variables = TRY(portable_settings(environment, flags));
  variables[Run::k_variable] = context.run.id;
  std::optional<Steward> steward;
  if (auto node = Node::open(file_system, context)) {
    steward.emplace(std::move(*node), verbose);
    variables.merge(steward->prepare(environment, command.front()));
  } else if (context.job.first_on_node) {
    say(Node::explain_failure(node.error()));
  }
  variables.insert(environment.variables.begin(), environment.variables.end());
  add_hook(variables, install);

  const Supervision supervision{QuietTimer::k_interval,
                                [&] {
                                  if (steward) steward->on_tick();
                                },
                                [&] {
                                  if (steward) steward->on_terminate();
                                }};
  const auto own_words = arguments.first(arguments.size() - command.size());
  const Ending ending = TRY(supervise(own_words, command, variables, supervision));
  if (steward) steward->finish(ending);
  return ending.repeat();
}

} // namespace jitstash
