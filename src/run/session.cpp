#include "run/session.h"

#include "config/setting_table.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

namespace jitstash {
namespace {

using Sessions = std::map<Variables, Session*>;

Sessions& sessions() REQUIRES(g_process_mutex) {
  // It is never destroyed, since other threads may use the cache during exit.
  static auto* const instance = new Sessions;
  return *instance;
}

Variables settings_in(const Environment& environment) {
  Variables variables;
  for (const auto& info : all_settings()) {
    variables.emplace(info.variable(), environment.get(info.variable()));
  }
  return variables;
}

} // namespace

Result<Session*> Session::current() {
  const Environment environment = Environment::of_job();
  const Variables key = settings_in(environment);
  if (const MutexLock lock(g_process_mutex); sessions().contains(key)) return sessions().at(key);

  FileSystem& file_system = FileSystem::real();
  const Install install = Install::of_library(file_system);
  Settings settings = TRY(load_settings(file_system, environment, install));
  static const Run run = Run::of_process(file_system, environment);
  std::unique_ptr<Session> session(
      new Session(Context::of(std::move(settings), run, environment, install)));

  [[maybe_unused]] static const int registered = std::atexit(finish_all);
  const MutexLock lock(g_process_mutex);
  const auto [place, is_new] = sessions().emplace(key, nullptr);
  if (is_new) place->second = session.release();
  return place->second;
}

void Session::warn(std::string_view topic, const std::string& message, bool hides_compiles) {
  const auto session = current();
  if (!session || !(*session)->m_node) return warn_without_node(topic, message);
  (*session)->m_node->warnings().warn(topic, message, hides_compiles);
}

Json Session::report_so_far(const MemoryReport& memory) {
  // The hits and compiles of a directory cache show only once it is harvested.
  if (const auto session = current(); session && (*session)->stage() != nullptr) {
    run_guarded([&] { (*session)->stage()->harvest(); });
    (*session)->node()->journal().flush();
  }
  RunSummary summary = Journal::summary_of_process();
  summary.memory = memory;
  return json_of(summary, std::nullopt);
}

std::string Session::memory_directory() {
  if (Environment::of_job().first_of({Run::k_variable, "JITSTASH_HOOK", "JITSTASH_REPORT"}).empty())
    return {};
  const auto session = current();
  Node* node = session ? (*session)->node() : nullptr;
  if (node == nullptr || !node->journal().is_recording()) return {};
  const std::string name = node->journal().memory_directory();
  return node->directory().make_directories(name) ? node->directory().root().path_of(name) : "";
}

Session::Session(const Context& context) {
  auto node = Node::open(FileSystem::real(), context);
  if (!node) {
    // A launcher has said so already, and reports it.
    if (!context.run.inherited) m_without_node.emplace(context, node.error(), false);
    return;
  }
  m_node = std::move(*node);
  m_lifecycle.emplace(*m_node, StepMembership::Role::process, false);
  m_copies.emplace(*m_node, file_stamps());
}

ImportCache* Session::imports(std::string_view python_version, std::string_view environment) {
  if (!m_node || !m_node->settings().imports) return nullptr;
  // Each environment has a namespace, so that a node fetches no other's modules.
  NamespaceCache* entries =
      cache(fmt::format("imports-{}-{}-k1", python_version, digest(environment).short_hex()));
  if (entries == nullptr || !m_copies) return nullptr;
  FileStamps& stamps = file_stamps();
  const MutexLock lock(g_process_mutex);
  if (!m_imports) m_imports = std::make_unique<ImportCache>(*m_node, *entries, stamps, *m_copies);
  return m_imports.get();
}

FileStamps& Session::file_stamps() {
  static auto* const instance = new FileStamps(FileSystem::real());
  return *instance;
}

StepCopies* Session::copies_for(const std::string& path) {
  if (file_stamps().is_local(path)) return nullptr;
  const auto session = current();
  if (!session) return nullptr;
  auto& copies = (*session)->m_copies;
  return copies ? &*copies : nullptr;
}

NamespaceCache* Session::cache(std::string_view namespace_name) {
  if (!m_node || m_node->settings().cache == CacheMode::none) return nullptr;
  const MutexLock lock(g_process_mutex);
  auto& cache = m_caches[std::string(namespace_name)];
  if (!cache) cache = std::make_unique<NamespaceCache>(*m_node, std::string(namespace_name));
  return cache.get();
}

void Session::note_put() {
  {
    const MutexLock lock(g_process_mutex);
    m_has_put = true;
    if (m_watched_by == getpid()) return;
  }
  if (m_lifecycle->is_supervised()) return;
  if (const MutexLock lock(g_process_mutex); std::exchange(m_watched_by, getpid()) == getpid()) {
    return;
  }
  if (auto thread = start_thread([this] { do_maintenance(); })) return thread->detach();
  const MutexLock lock(g_process_mutex);
  m_watched_by = 0;
}

void Session::do_maintenance() {
  // The thread ends when there is nothing to do: Python warns of a fork() among threads.
  while (true) {
    std::this_thread::sleep_for(QuietTimer::k_interval);
    bool awaits_quiet = false;
    run_guarded([&] {
      if (m_lifecycle->is_maintenance_due()) {
        if (const MutexLock lock(g_process_mutex); m_has_put) m_has_put = false;
        m_lifecycle->do_maintenance();
      }
      awaits_quiet = m_node->context().job.on_first_node && has_pending(*m_node);
    });
    const MutexLock lock(g_process_mutex);
    if (awaits_quiet || m_has_put) continue;
    m_watched_by = 0;
    return;
  }
}

void Session::finish() {
  if (m_lifecycle) m_lifecycle->finish({});
  if (m_without_node) m_without_node->finish({});
}

void Session::finish_all() noexcept {
  try {
    Sessions all;
    if (const MutexLock lock(g_process_mutex); !sessions().empty()) all = sessions();
    for (const auto& [settings, session] : all) {
      if (session->m_lifecycle) session->m_lifecycle->close_journal({});
    }
    for (const auto& [settings, session] : all) session->finish();
  } catch (const std::exception& error) {
    say(error.what());
  }
}

} // namespace jitstash
