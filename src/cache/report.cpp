#include "cache/report.h"

#include "base/text.h"
#include "base/threads.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

// The report may lie on the file system that has already cost the job its one timeout.
constexpr Duration k_patience_after_timeout = std::chrono::milliseconds(500);

Totals totals_of(const std::vector<Event>& events) {
  Totals totals;
  for (const Event& event : events) totals.add(event);
  return totals;
}

std::string report_text(const std::vector<Event>& events, std::optional<int> exit_status) {
  std::map<std::string, Totals> by_space;
  std::set<std::string> problems;
  Json compiled = Json::array();
  for (const Event& event : events) {
    if (event.kind == Event::Kind::problem) {
      problems.insert(event.detail);
      continue;
    }
    by_space[event.space].add(event);
    if (event.kind != Event::Kind::compile) continue;
    compiled.push_back({{"namespace", event.space},
                        {"label", event.label},
                        {"seconds", to_seconds(event.time)},
                        {"uncacheable", event.detail.empty() ? Json() : Json(event.detail)}});
  }
  Json report{{"version", JITSTASH_VERSION},
              {"exit_status", exit_status ? Json(*exit_status) : Json()}};
  report.update(json_of(totals_of(events)));
  report["namespaces"] = Json::object();
  for (const auto& [space, totals] : by_space) report["namespaces"][space] = json_of(totals);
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

void write_report(Node& node, const std::vector<Event>& events, std::optional<int> exit_status) {
  if (node.settings().report.empty()) return;
  const std::string& rank = node.context().job.rank;
  const std::string path =
      replace_all(node.settings().report, "%r", rank.empty() ? "0" : to_file_name(rank));
  const Duration patience =
      node.any_tier_is_down() ? k_patience_after_timeout : node.settings().timeout;
  const auto written = Errand<void>(path, [&file_system = node.directory().root().file_system(),
                                           path, text = report_text(events, exit_status)] {
                         return write_users_file(file_system, path, text);
                       }).await(deadline_in(patience));
  if (!written) node.note_report_failure(written.error());
}

} // namespace jitstash
