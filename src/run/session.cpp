#include "run/session.h"

#include "base/text.h"
#include "base/threads.h"
#include "cache/report.h"

#include <unistd.h>

#include <cstdlib>

namespace jitstash {
namespace {

using Sessions = std::map<Variables, Session*>;

Sessions& sessions() {
  static auto* const instance = new Sessions; // Other threads may use the cache during exit.
  return *instance;
}

Variables settings_in(const Environment& environment) {
  Variables variables;
  for (const auto& info : k_settings) {
    variables.emplace(info.variable(), environment.get(info.variable()));
  }
  return variables;
}

} // namespace

Result<Session*> Session::current() {
  const Environment environment = Environment::current();
  const Variables key = settings_in(environment);
  if (const auto lock = lock_process_state(); sessions().contains(key)) return sessions().at(key);

  FileSystem& file_system = FileSystem::real();
  const Install install = Install::of_library(file_system);
  Settings settings = TRY(load_settings(file_system, environment, install));
  static const Run run = Run::of_process(file_system, environment);
  std::unique_ptr<Session> session(
      new Session(Context::of(std::move(settings), run, environment, install)));

  [[maybe_unused]] static const int registered = std::atexit(finish_all);
  const auto lock = lock_process_state();
  const auto [place, is_new] = sessions().emplace(key, nullptr);
  if (is_new) place->second = session.release();
  return place->second;
}

Session::Session(Context context) : m_opened_by(getpid()) {
  // With no node directory there is no way to agree on who warns; a launcher has done so already.
  const bool warns = !context.run.inherited && context.job.first_on_node;
  auto node = Node::open(FileSystem::real(), std::move(context));
  if (!node) {
    if (warns) say(Node::explain_failure(node.error()));
    return;
  }
  m_node = std::move(*node);
  m_stage.emplace(*m_node);
  m_attendance.emplace(*m_node, Attendance::Role::process);

  // The ranks of a launcher on another node report only if each has a file of its own.
  const std::string& report = m_node->settings().report;
  m_reports = !report.empty() && !m_attendance->is_supervised() &&
              (!m_node->context().run.inherited || report.find("%r") != std::string::npos);
  if (m_reports) m_node->journal().start(random_name());
}

Shelf* Session::shelf(std::string_view space) {
  if (!m_node || m_node->settings().cache == CacheMode::none) return nullptr;
  const auto lock = lock_process_state();
  auto& shelf = m_shelves[std::string(space)];
  if (!shelf) shelf = std::make_unique<Shelf>(*m_node, std::string(space));
  return shelf.get();
}

void Session::watch_for_quiet() {
  if (!m_node->context().job.on_first_node || m_attendance->is_supervised()) return;
  if (const auto lock = lock_process_state(); std::exchange(m_watched_by, getpid()) == getpid()) {
    return;
  }
  if (auto thread = start_thread([this] { publish_when_quiet(); })) thread->detach();
}

void Session::publish_when_quiet() {
  try {
    // The thread ends when there is nothing to do: Python warns of a fork() among threads.
    while (has_pending(*m_node)) {
      std::this_thread::sleep_for(QuietTimer::k_interval);
      if (m_quiet.is_due(*m_node)) publish(*m_node, Merging::allowed, Retry::later);
    }
  } catch (const std::exception& error) {
    say(error.what());
  }
  const auto lock = lock_process_state();
  m_watched_by = 0;
}

void Session::finish() {
  if (!m_node || m_attendance->is_supervised()) return;
  const bool last = m_attendance->leave();
  if (last || m_reports) m_stage->harvest(last);
  if (last) publish(*m_node, Merging::allowed);
  if (m_opened_by != getpid()) return;
  if (std::exchange(m_reports, false)) write_report(*m_node, m_node->journal().finish(), {});
  // Where the run began on another node, its last rank here clears up.
  const Context& context = m_node->context();
  if (!context.run.inherited || (last && !context.job.rank.empty())) m_stage->end_run();
}

void Session::finish_all() noexcept {
  try {
    Sessions all;
    if (const auto lock = lock_process_state(); !sessions().empty()) all = sessions();
    for (const auto& [settings, session] : all) session->finish();
  } catch (const std::exception& error) {
    say(error.what());
  }
}

} // namespace jitstash
