#include "run/report.h"

#include "os/files.h"
#include "util/quantity.h"
#include "util/text.h"
#include "util/threads.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace jitstash {
namespace {

constexpr Duration k_short_wait = std::chrono::milliseconds(500);

std::optional<int> descriptor_named(const std::string& path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  if (parent_of(path) != "/dev/fd" && parent_of(path) != "/proc/self/fd") return std::nullopt;
  return leading_number<int>(path.substr(path.rfind('/') + 1));
}

/// Empties the file if it is a plain one, or returns the descriptor that a link to it names.
Result<std::optional<int>> empty_plain_file(FileSystem& file_system, std::string path) {
  constexpr int k_most_links = 8;
  const File top = file_system.top();
  for (int links = 0; links < k_most_links && S_ISLNK(TRY(top.status(path)).mode); ++links) {
    const std::string target = TRY(top.link_target(path));
    path = tidy_path(target.starts_with('/') ? target : join({parent_of(path), target}, "/"));
    if (const auto descriptor = descriptor_named(path)) return descriptor;
  }
  // To open and close a named pipe would end its reader.
  const FileStatus status = TRY(top.status(path));
  if (status.is_file() && status.size > 0) TRY(top.open(path, O_WRONLY | O_TRUNC));
  return std::nullopt;
}

Totals totals_of(const std::vector<Event>& events) {
  Totals totals;
  for (const Event& event : events) totals.add(event);
  return totals;
}

std::string report_text(const std::vector<Event>& events, std::optional<int> exit_status) {
  std::map<std::string, Totals> by_namespace;
  std::set<std::string> problems;
  Json compiled = Json::array();
  for (const Event& event : events) {
    if (event.kind == Event::Kind::problem) {
      problems.insert(event.detail);
      continue;
    }
    by_namespace[event.namespace_name].add(event);
    if (event.kind != Event::Kind::compile) continue;
    compiled.push_back({{"namespace", event.namespace_name},
                        {"label", event.label},
                        {"seconds", to_seconds(event.time)},
                        {"uncacheable", event.detail.empty() ? Json() : Json(event.detail)}});
  }
  Json report{{"version", JITSTASH_VERSION},
              {"exit_status", exit_status ? Json(*exit_status) : Json()}};
  report.update(json_of(totals_of(events)));
  report["namespaces"] = Json::object();
  for (const auto& [namespace_name, totals] : by_namespace)
    report["namespaces"][namespace_name] = json_of(totals);
  report["compiled"] = std::move(compiled);
  report["warnings"] = problems;
  return to_text(report);
}

} // namespace

Json json_of(const Totals& totals) {
  return {{"hits", totals.hits},
          {"compiles", totals.compiles},
          {"uncacheable", totals.uncacheable},
          {"published", totals.published},
          {"seconds_saved", to_seconds(totals.saved)},
          {"seconds_compiling", to_seconds(totals.compiling)}};
}

std::string summary_line(const std::vector<Event>& events) {
  const Totals totals = totals_of(events);
  std::string compiles = counted(totals.compiles, "compile", "compiles");
  if (totals.compiles > 0) {
    const std::string uncacheable =
        totals.uncacheable == 0 ? "" : fmt::format(", {} uncacheable", totals.uncacheable);
    compiles += fmt::format(" ({:.1f} s{})", to_seconds(totals.compiling), uncacheable);
  }
  return fmt::format("{}, {}, {:.1f} s saved", counted(totals.hits, "hit", "hits"), compiles,
                     to_seconds(totals.saved));
}

ReportFile::ReportFile(FileSystem& file_system, const Context& context)
    : m_file_system(&file_system), m_timeout(context.settings.timeout) {
  const std::string& rank = context.job.rank;
  m_path = replace_all(context.settings.report, "%r", rank.empty() ? "0" : to_file_name(rank));
  auto descriptor = descriptor_named(m_path);
  if (!descriptor) {
    m_emptying.emplace(
        m_path, [&file_system, path = m_path] { return empty_plain_file(file_system, path); });
    if (!m_emptying->is_done_by(deadline_in(k_short_wait))) return;
    descriptor = m_emptying->await({}).value_or(std::nullopt);
    m_emptying.reset();
  }
  if (!descriptor) return;
  m_stream = file_system.inherited(*descriptor, m_path).map([](File file) {
    return std::make_shared<const File>(std::move(file));
  });
}

std::optional<std::string> ReportFile::write(const std::vector<Event>& events,
                                             std::optional<int> exit_status, bool after_timeout) {
  const Deadline deadline = deadline_in(after_timeout ? k_short_wait : m_timeout);
  const auto work = [&file_system = *m_file_system, path = m_path, stream = m_stream,
                     text = report_text(events, exit_status)]() -> Result<void> {
    return stream ? TRY(*stream)->write(text) : write_users_file(file_system, path, text);
  };
  const auto written = m_emptying && !m_emptying->is_done_by(deadline)
                           ? m_emptying->await(deadline).map([](const auto&) {})
                           : AbandonableTask<void>(m_path, work).await(deadline);
  if (written) return std::nullopt;
  return fmt::format("cannot write the report ({}). Change JITSTASH_REPORT.",
                     written.error().message());
}

} // namespace jitstash
