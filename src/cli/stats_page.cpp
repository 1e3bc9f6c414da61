#include "cli/stats_page.h"

#include "cli/output.h"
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
.bars { width: 30% } .bars div { height: .6rem; margin: 2px 0; min-width: 1px }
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

std::string frameworks_table(const Statistics& statistics) {
  Duration longest{};
  for (const auto& [name, totals] : statistics.frameworks) {
    longest = std::max({longest, totals.saved, totals.compiling});
  }
  std::string text = fmt::format("<h2>Compile time by framework {}</h2>\n<table><tr><th "
                                 "class=text>Framework<th>Hits<th>Compiles"
                                 "<th>Hit rate<th>Saved<th>Spent<th>\n",
                                 legend("saved", "spent"));
  for (const auto& [name, totals] : statistics.frameworks) {
    text += fmt::format("<tr><td class=text>{}<td>{}<td>{}<td>{}<td>{}<td>{}<td class=bars>{}{}\n",
                        html(name), totals.hits, totals.compiles, percent(hit_rate(totals)),
                        human_time(totals.saved), human_time(totals.compiling),
                        bar("good", totals.saved, longest), bar("cost", totals.compiling, longest));
  }
  return text + "</table>\n";
}

std::string jobs_chart(const Statistics& statistics) {
  const auto& jobs = statistics.jobs;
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
  return fmt::format("{}<h1>{}</h1>\n<p><small>{} Figures are those of {}.</small></p>\n"
                     "<div class=tiles><p><b>{}</b>hit rate<p><b>{}</b>saved<p><b>{}</b>spent "
                     "compiling<p><b>{}</b>uncacheable compiles</div>\n{}{}{}</html>\n",
                     k_page_head, summary_of(statistics), period_of(statistics), k_sampling,
                     percent(hit_rate(totals)), human_time(totals.saved),
                     human_time(totals.compiling), totals.uncacheable, frameworks_table(statistics),
                     jobs_chart(statistics), misses_table(statistics));
}

} // namespace jitstash
