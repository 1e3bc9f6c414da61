#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stats_page.h"
#include "cli/stats_tables.h"
#include "node/recent_jobs.h"
#include "os/accounts.h"
#include "run/report.h"
#include "usage/history.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <ctime>

namespace jitstash {
namespace {

/// Parses an age, or a date in the local time zone.
Result<Time> parse_since(std::string_view typed) {
  const std::string text = replace_all(trim(typed), "T", " ");
  if (text.empty()) return Time{};
  for (const char* format : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    std::tm parts{};
    parts.tm_isdst = -1;
    const char* end = strptime(text.c_str(), format, &parts);
    // Time cannot hold the years past 2262.
    constexpr int k_last_year = 2200 - 1900;
    if (end == nullptr || *end != '\0' || parts.tm_year < 0 || parts.tm_year > k_last_year)
      continue;
    const int day = parts.tm_mday;
    const Time time{std::chrono::seconds(std::mktime(&parts))};
    if (parts.tm_mday == day) return time; // mktime() moves a day that the month lacks.
  }
  if (const auto age = parse_age(typed, "--since")) return FileSystem::real().now() - *age;
  return fail(
      ErrorKind::invalid, "--since",
      fmt::format("\"{}\" is neither an age nor a date; write 12h, 30d or 2026-03-01", typed));
}

/// Returns the records of the tiers to show, and of those where their users' jobs write.
Result<History> read_history(const Invocation& invocation, const Context& context) {
  const auto node = invocation.operands.empty() ? node_directory_of(context) : nullptr;
  const Duration timeout = context.settings.timeout;
  const auto& shown = context.settings.tiers;
  auto tiers = tiers_of(context);
  std::ranges::copy(TRY(invocation.usage_tiers(context)), std::back_inserter(tiers));
  History history = History::read(tiers, invocation.all_users, timeout,
                                  node ? recent_jobs_with(*node, shown) : Usage{});

  // If a named tier is on the caller's path, the path's other tiers know of jobs that have read it.
  auto others = tiers_of(TRY(invocation.context()));
  const auto is_shown = [&](const auto& tier) {
    return std::ranges::count(shown, tier->path()) > 0;
  };
  if (std::erase_if(others, is_shown) == 0 || others.empty()) return history;
  History more = History::read(others, invocation.all_users, timeout);
  std::erase_if(more.usage.jobs, [&](const auto& job) {
    return std::ranges::none_of(shown,
                                [&](const auto& path) { return job.second.may_have_read(path); });
  });
  history.usage.merge(more.usage);
  history.used_by_jobs.merge(more.used_by_jobs);
  std::ranges::move(more.problems, std::back_inserter(history.problems));
  return history;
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
  json["packages"] = json["tiers"] = json["users"] = Json::object();
  for (const auto& [name, totals] : statistics.packages)
    json["packages"][name] = json_with_rate(totals);
  for (const auto& [path, use] : statistics.tiers) {
    const auto if_read = [&](std::uint64_t value) { return use.entries ? Json(value) : Json(); };
    json["tiers"][path] = {{"hits", use.totals.hits},
                           {"seconds_saved", to_seconds(use.totals.saved)},
                           {"entries", if_read(use.entries.value_or(0))},
                           {"entries_used", if_read(use.entries_used)},
                           {"bytes", if_read(use.bytes)}};
  }
  for (const auto& [user, use] : statistics.users) {
    Json& one =
        json["users"][user_name(user)] = {{"uid", user}, {"jobs", use.jobs}, {"bytes", use.bytes}};
    one.update(json_with_rate(use.totals));
  }
  json["memory"] = json_of(statistics.memory);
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

std::string without_jobs(const Invocation& invocation) {
  if (!invocation.since.empty()) return "No job since then has left a record.\n";
  if (invocation.operands.empty()) return k_no_jobs;
  return fmt::format(
      "No job has left a record there. Jobs leave theirs in the tier that they write, so name "
      "that with --usage-from.{}\n",
      invocation.all_users ? "" : " --all-users counts other users' jobs.");
}

std::string text_of(const Statistics& statistics) {
  std::string text =
      fmt::format("{}\n{} {}\n", summary_of(statistics), period_of(statistics), k_how_counted);
  if (statistics.leaves_out_users)
    text += "These are your own jobs; --all-users counts other users' too.\n";
  if (statistics.totals.unmarked > 0) text += advice_on_unmarked(statistics.totals) + '\n';
  for (const Breakdown& table : breakdowns_of(statistics)) text += '\n' + table.text();

  Table misses({">SPENT", ">JOBS", "FRAMEWORK", "COSTLIEST MISSES"});
  for (const auto& miss : statistics.costliest) {
    misses.add({human_time(miss.time), std::to_string(miss.jobs), miss.framework,
                miss.label + (miss.why_uncacheable.empty() ? "" : " (uncacheable)")});
  }
  return statistics.costliest.empty() ? text : text + '\n' + misses.text();
}

} // namespace

Result<int> command_stats(const Invocation& invocation) {
  const Context context = TRY(invocation.context(true));
  const Time since = TRY(parse_since(invocation.since));
  History history = TRY(read_history(invocation, context));
  Statistics statistics = Statistics::of(history.usage, since);
  statistics.is_of_all_users = invocation.all_users;
  for (const auto& tier : tiers_of(context)) {
    if (std::ranges::count(history.problems, tier->path(), &Error::subject) > 0) continue;
    const auto added =
        statistics.add_holdings(tier, history.used_by_jobs, since, context.settings.timeout);
    if (!added) history.problems.push_back(added.error());
  }
  if (!invocation.output.empty()) {
    TRY(write_users_file(FileSystem::real(), TRY(invocation.absolute(invocation.output)),
                         stats_page(statistics)));
  }
  Json json = json_of(statistics);
  json["skipped"] = json_of(history.problems);
  const std::string text = statistics.jobs.empty() ? without_jobs(invocation) : text_of(statistics);
  return print(invocation.as_json ? to_text(json) : text + skipped_lines(history.problems),
               status_after(history.problems));
}

} // namespace jitstash
