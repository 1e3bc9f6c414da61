// This file has the commands that look at past jobs: stats and explain.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stats_page.h"
#include "inspect/explanation.h"
#include "node/recent_jobs.h"
#include "run/report.h"
#include "usage/history.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

constexpr const char* k_no_jobs =
    "No job has left a record. Run one with \"jitstash run\", under the same JITSTASH_PATH.\n";

std::shared_ptr<const NodeDirectory> node_directory_of(const Context& context) {
  return NodeDirectory::open(FileSystem::real(), context.settings, context.trust,
                             context.local_candidates)
      .value_or(nullptr);
}

int status_after(const std::vector<Error>& problems) {
  return std::ranges::count(problems, ErrorKind::timeout, &Error::kind) > 0 ? 1 : 0;
}

Json json_with_rate(const Totals& totals) {
  Json json = json_of(totals);
  json.erase("published");
  const auto rate = hit_rate(totals);
  json["hit_rate"] = rate ? Json(*rate) : Json();
  return json;
}

Json json_of(const Statistics& statistics) {
  Json json{{"jobs", statistics.jobs.size()}, {"sample", k_sampling}};
  json.update(json_with_rate(statistics.totals));
  json["frameworks"] = Json::object();
  for (const auto& [name, totals] : statistics.frameworks) {
    json["frameworks"][name] = json_with_rate(totals);
  }
  json["costliest_misses"] = Json::array();
  for (const auto& miss : statistics.costliest) {
    json["costliest_misses"].push_back(
        {{"framework", miss.framework},
         {"label", miss.label},
         {"jobs", miss.jobs},
         {"seconds", to_seconds(miss.time)},
         {"uncacheable", miss.why_uncacheable.empty() ? Json() : Json(miss.why_uncacheable)}});
  }
  return json;
}

std::string text_of(const Statistics& statistics) {
  if (statistics.jobs.empty()) return k_no_jobs;
  Table frameworks(
      {"FRAMEWORK", ">HITS", ">COMPILES", ">UNCACHEABLE", ">HIT RATE", ">SAVED", ">SPENT"});
  const auto add = [&](const std::string& name, const Totals& totals) {
    frameworks.add({name, std::to_string(totals.hits), std::to_string(totals.compiles),
                    std::to_string(totals.uncacheable), percent(hit_rate(totals)),
                    human_time(totals.saved), human_time(totals.compiling)});
  };
  for (const auto& [name, totals] : statistics.frameworks) add(name, totals);
  if (statistics.frameworks.size() > 1) add("(all)", statistics.totals);
  Table misses({">SPENT", ">JOBS", "FRAMEWORK", "COSTLIEST MISSES"});
  for (const auto& miss : statistics.costliest) {
    misses.add({human_time(miss.time), std::to_string(miss.jobs), miss.framework,
                miss.label + (miss.why_uncacheable.empty() ? "" : " (uncacheable)")});
  }
  return fmt::format("{}\n{} Figures are those of {}.\n\n{}{}{}", summary_of(statistics),
                     period_of(statistics), k_sampling, frameworks.text(),
                     statistics.costliest.empty() ? "" : "\n", misses.text());
}

} // namespace

Result<int> command_stats(const Invocation& invocation) {
  const Context context = TRY(invocation.context(true));
  const auto node = invocation.operands.empty() ? node_directory_of(context) : nullptr;
  const History history =
      History::read(tiers_of(context), invocation.all_users, context.settings.timeout,
                    node ? read_recent_jobs(*node) : Usage{});
  const Statistics statistics = Statistics::of(history.usage);
  if (!invocation.output.empty()) {
    TRY(write_users_file(FileSystem::real(), TRY(invocation.absolute(invocation.output)),
                         stats_page(statistics)));
  }
  Json json = json_of(statistics);
  json["skipped"] = json_of(history.problems);
  return print(invocation.as_json ? to_text(json)
                                  : text_of(statistics) + skipped_lines(history.problems),
               status_after(history.problems));
}

Result<int> command_explain(const Invocation& invocation) {
  const Context context = TRY(invocation.context());
  const auto node = node_directory_of(context);
  auto tiers = tiers_of(context);
  History history = History::read(tiers, false, context.settings.timeout,
                                  node ? read_recent_jobs(*node) : Usage{});
  std::erase_if(tiers, [&](const auto& tier) {
    return std::ranges::count(history.problems, tier->path(), &Error::subject) > 0;
  });
  const JobUsage* job = history.usage.last_job();
  if (job == nullptr) {
    const Json json{
        {"ended", nullptr}, {"compiled", Json::array()}, {"skipped", json_of(history.problems)}};
    return print(invocation.as_json ? to_text(json) : k_no_jobs + skipped_lines(history.problems),
                 status_after(history.problems));
  }

  Totals totals;
  for (const auto& [namespace_name, part] : job->namespaces) totals += part;
  Table table({">TIME", "FRAMEWORK", "REASON", "LABEL"});
  Json compiled = Json::array();
  for (const auto& [compile, reason, detail] :
       explain(*job, tiers, node, context.settings.timeout, history.problems)) {
    table.add({human_time(compile->time), framework_of(compile->namespace_name), reason,
               compile->label.empty() ? compile->id.hex() : compile->label});
    if (!detail.empty()) table.add({"", "", "", "  " + detail});
    compiled.push_back({{"namespace", compile->namespace_name},
                        {"label", compile->label},
                        {"seconds", to_seconds(compile->time)},
                        {"reason", reason},
                        {"detail", detail}});
  }
  std::string text = fmt::format("The last job ended {}, with {} and {} on its first node.\n{}",
                                 local_time(job->end), counted(totals.hits, "hit", "hits"),
                                 counted(totals.compiles, "compile", "compiles"), table.text());
  for (const auto& problem : job->problems) {
    text += fmt::format("  warning: {}\n", printable(problem));
  }
  const Json json{{"ended", epoch_seconds(job->end)}, {"hits", totals.hits},
                  {"compiles", totals.compiles},      {"compiled", compiled},
                  {"warnings", job->problems},        {"skipped", json_of(history.problems)}};
  return print(invocation.as_json ? to_text(json) : text + skipped_lines(history.problems),
               status_after(history.problems));
}

} // namespace jitstash
