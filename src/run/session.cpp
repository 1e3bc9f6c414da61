#include "run/session.h"

#include "base/text.h"
#include "base/threads.h"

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

Session::Session(Context context) {
  // With no node directory there is no way to agree on who warns; a launcher has done so already.
  const bool warns = !context.run.inherited && context.job.first_on_node;
  auto node = Node::open(FileSystem::real(), std::move(context));
  if (!node) {
    if (warns) say(Node::explain_failure(node.error()));
    return;
  }
  m_node = std::move(*node);
  m_steward.emplace(*m_node, Attendance::Role::process, false);
}

Shelf* Session::shelf(std::string_view space) {
  if (!m_node || m_node->settings().cache == CacheMode::none) return nullptr;
  const auto lock = lock_process_state();
  auto& shelf = m_shelves[std::string(space)];
  if (!shelf) shelf = std::make_unique<Shelf>(*m_node, std::string(space));
  return shelf.get();
}

void Session::watch_for_quiet() {
  if (const auto lock = lock_process_state(); m_watched_by == getpid()) return;
  const Job& job = m_node->context().job;
  if (!(job.on_first_node || job.first_on_node) || m_steward->is_supervised()) return;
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
      if (m_steward->has_chores()) m_steward->do_chores();
    }
  } catch (const std::exception& error) {
    say(error.what());
  }
  const auto lock = lock_process_state();
  m_watched_by = 0;
}

void Session::finish_all() noexcept {
  try {
    Sessions all;
    if (const auto lock = lock_process_state(); !sessions().empty()) all = sessions();
    std::erase_if(all, [](const auto& one) { return !one.second->m_steward; });
    for (const auto& [settings, session] : all) session->m_steward->close_journal({});
    for (const auto& [settings, session] : all) session->m_steward->finish({});
  } catch (const std::exception& error) {
    say(error.what());
  }
}

} // namespace jitstash
