#include "cli/stats_page.h"

#include "cli/output.h"
#include "cli/stats_tables.h"
#include "run/report.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_most_columns = 60;

constexpr const char* k_page_head = R"html(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>jitstash statistics</title>
<style>
:root { color-scheme: light dark; --good: #2f7fc1; --cost: #e08a2c; --rule: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin-bottom: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
small, .axis { opacity: .75; font-size: .85rem; font-weight: normal }
.tiles { display: flex; flex-wrap: wrap; gap: 1rem }
.tiles p { flex: 1; margin: 0; padding: .75rem 1rem; border: 1px solid var(--rule); border-radius: 6px; white-space: nowrap }
.tiles b { display: block; font-size: 1.6rem }
table { width: 100%; border-collapse: collapse }
th, td { padding: .35rem .6rem; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap }
.text { text-align: left; white-space: normal; overflow-wrap: anywhere }
.bars { width: 20% } .bars div { height: .6rem; margin: 2px 0; min-width: 1px }
.good { background: var(--good); fill: var(--good) } .cost { background: var(--cost); fill: var(--cost) }
i { display: inline-block; width: .7rem; height: .7rem; margin: 0 .3rem 0 1rem }
svg { display: block; width: 100%; height: 10rem; border-bottom: 1px solid var(--rule) }
.axis { display: flex; justify-content: space-between }
</style>
)html";

std::string html(std::string_view text) {
  std::string safe = printable(text);
  for (const auto& [from, to] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}}) {
    safe = replace_all(safe, from, to);
  }
  return safe;
}

std::string legend(std::string_view good, std::string_view cost) {
  return fmt::format("<small><i class=good></i>{}<i class=cost></i>{}</small>", good, cost);
}

std::string bar(std::string_view kind, Duration time, Duration longest) {
  const double share = longest.count() == 0 ? 0 : to_seconds(time) / to_seconds(longest);
  return fmt::format("<div class={} style=\"width:{:.1f}%\"></div>", kind, 100 * share);
}

std::string html_of(const Breakdown& table) {
  Duration longest{};
  for (const Totals& totals : table.totals)
    longest = std::max({longest, totals.saved, totals.compiling});
  const bool has_bars = !table.totals.empty();
  std::string text = fmt::format("<h2>{} {}</h2>\n<table><tr>", table.title,
                                 has_bars ? legend("saved", "spent") : "");
  for (const std::string& heading : table.headings) {
    const std::string words = heading.substr(heading.starts_with('>') ? 1 : 0);
    text += fmt::format("<th{}>{}{}", heading.starts_with('>') ? "" : " class=text", words.front(),
                        lower_case(words.substr(1)));
  }
  text += has_bars ? "<th>\n" : "\n";
  for (std::size_t row = 0; row < table.rows.size(); ++row) {
    text += "<tr>";
    for (std::size_t column = 0; column < table.headings.size(); ++column) {
      text +=
          fmt::format("<td{}>{}", column == 0 ? " class=text" : "", html(table.rows[row][column]));
    }
    if (has_bars) {
      text += "<td class=bars>" + bar("good", table.totals[row].saved, longest) +
              bar("cost", table.totals[row].compiling, longest);
    }
    text += '\n';
  }
  return text + "</table>\n";
}

std::string jobs_chart(const Statistics& statistics) {
  auto jobs = statistics.jobs;
  std::erase_if(jobs, [](const auto& job) { return !hit_rate(job.totals); });
  if (jobs.empty()) return {};
  const std::size_t per_column = (jobs.size() + k_most_columns - 1) / k_most_columns;
  std::string columns;
  for (std::size_t first = 0; first < jobs.size(); first += per_column) {
    Totals totals;
    for (std::size_t i = first; i < std::min(first + per_column, jobs.size()); ++i) {
      totals += jobs[i].totals;
    }
    const double hit = 100 * hit_rate(totals).value_or(0);
    columns += fmt::format(
        "<g transform=\"translate({0})\"><title>{1}: {2} hits, {3} compiles</title>"
        "<rect class=cost x=\".08\" width=\".84\" height=\"{4:.1f}\"/>"
        "<rect class=good x=\".08\" width=\".84\" y=\"{4:.1f}\" height=\"{5:.1f}\"/></g>\n",
        first / per_column, local_time(jobs[first].end), totals.hits, totals.compiles, 100 - hit,
        hit);
  }
  return fmt::format("<h2>Share of lookups that hit, {} to a column {}</h2>\n"
                     "<svg viewBox=\"0 0 {} 100\" preserveAspectRatio=\"none\" role=\"img\" "
                     "aria-label=\"Hit rate over time\">\n{}</svg>\n"
                     "<div class=axis><span>{}</span><span>{}</span></div>\n",
                     counted(per_column, "job", "jobs"), legend("hits", "compiles"),
                     (jobs.size() + per_column - 1) / per_column, columns,
                     local_time(jobs.front().end), local_time(jobs.back().end));
}

std::string misses_table(const Statistics& statistics) {
  if (statistics.costliest.empty()) return {};
  std::string text = "<h2>Costliest misses</h2>\n<table><tr><th "
                     "class=text>Kernel<th>Framework<th>Jobs<th>Spent<th>\n";
  for (const auto& miss : statistics.costliest) {
    const std::string why =
        miss.why_uncacheable.empty()
            ? ""
            : fmt::format("<br><small>uncacheable: {}</small>", html(miss.why_uncacheable));
    text +=
        fmt::format("<tr><td class=text><code>{}</code>{}<td>{}<td>{}<td>{}<td class=bars>{}\n",
                    html(miss.label), why, html(miss.framework), miss.jobs, human_time(miss.time),
                    bar("cost", miss.time, statistics.costliest.front().time));
  }
  return text + "</table>\n";
}

} // namespace

std::string summary_of(const Statistics& statistics) {
  const Totals& totals = statistics.totals;
  if (statistics.frameworks.empty()) {
    return fmt::format("Memory caches have had {}.",
                       counted(statistics.memory.budget.hits, "hit", "hits"));
  }
  if (totals.hits == 0) return "Caching has saved nothing yet: no lookup has hit.";
  // Directory caches do not say how long a compile took.
  if (totals.saved == Duration::zero()) {
    return fmt::format("Caching has spared {}, of unknown length.",
                       counted(totals.hits, "compile", "compiles"));
  }
  return fmt::format("Caching has saved {} of compiling, and {} was still spent.",
                     human_time(totals.saved), human_time(totals.compiling));
}

std::string period_of(const Statistics& statistics) {
  return fmt::format("{} from {} to {}.", counted(statistics.jobs.size(), "job", "jobs"),
                     local_time(statistics.jobs.front().end),
                     local_time(statistics.jobs.back().end));
}

std::string stats_page(const Statistics& statistics) {
  if (statistics.jobs.empty()) {
    return std::string(k_page_head) + "<h1>No job has left a record.</h1>\n</html>\n";
  }
  const Totals& totals = statistics.totals;
  std::string tables;
  for (const Breakdown& table : breakdowns_of(statistics)) tables += html_of(table);
  return fmt::format("{}<h1>{}</h1>\n<p><small>{} {} {}</small></p>\n"
                     "<div class=tiles><p><b>{}</b>hit rate<p><b>{}</b>saved<p><b>{}</b>spent "
                     "compiling<p><b>{}</b>uncacheable compiles</div>\n{}{}{}</html>\n",
                     k_page_head, summary_of(statistics), period_of(statistics), k_how_counted,
                     advice_on_unmarked(totals), percent(hit_rate(totals)),
                     human_time(totals.saved), human_time(totals.compiling), totals.uncacheable,
                     jobs_chart(statistics), tables, misses_table(statistics));
}

} // namespace jitstash
