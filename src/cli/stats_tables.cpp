#include "cli/stats_tables.h"

#include "cli/output.h"
#include "os/accounts.h"
#include "run/report.h"
#include "util/quantity.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_most_rows = 20;

using Cells = std::vector<std::string>;

Cells operator+(Cells cells, const Cells& more) {
  cells.insert(cells.end(), more.begin(), more.end());
  return cells;
}

/// Builds a table whose rows end with the figures of their Totals.
class TotalsTable {
public:
  TotalsTable(std::string title, const Cells& first_headings, const Statistics& statistics)
      : m_has_unmarked(statistics.totals.unmarked > 0) {
    m_table = {std::move(title), first_headings + Cells{">HITS", ">COMPILES", ">UNCACHEABLE",
                                                        ">HIT RATE", ">SAVED", ">SPENT"}};
    if (m_has_unmarked) m_table.headings.emplace_back(">UNMARKED");
  }

  void add(const Cells& first, const Totals& totals) {
    m_table.rows.push_back(first +
                           Cells{std::to_string(totals.hits), std::to_string(totals.compiles),
                                 std::to_string(totals.uncacheable), percent(hit_rate(totals)),
                                 human_time(totals.saved), human_time(totals.compiling)});
    if (m_has_unmarked) m_table.rows.back().push_back(human_time(totals.compiling_unmarked));
    m_table.totals.push_back(totals);
  }

  Breakdown take() { return std::move(m_table); }

private:
  bool m_has_unmarked;
  Breakdown m_table;
};

Breakdown by_framework(const Statistics& statistics) {
  TotalsTable table("By framework", {"FRAMEWORK"}, statistics);
  for (const auto& [name, totals] : statistics.frameworks) table.add({name}, totals);
  if (statistics.frameworks.size() > 1) table.add({"(all)"}, statistics.totals);
  return table.take();
}

Breakdown by_package(const Statistics& statistics) {
  TotalsTable table("By package", {"PACKAGE"}, statistics);
  std::vector<std::pair<std::string, Totals>> packages(statistics.packages.begin(),
                                                       statistics.packages.end());
  // Without a package, the table would repeat the one by framework.
  if (std::ranges::all_of(packages, [](const auto& one) { return one.first.starts_with('('); }))
    return table.take();
  std::ranges::stable_sort(packages, std::greater(), [](const auto& one) {
    return to_seconds(one.second.saved) + to_seconds(one.second.compiling) +
           to_seconds(one.second.compiling_unmarked);
  });
  Totals rest;
  for (std::size_t i = 0; i < packages.size(); ++i) {
    if (i < k_most_rows) {
      table.add({packages[i].first}, packages[i].second);
    } else {
      rest += packages[i].second;
    }
  }
  if (packages.size() > k_most_rows) table.add({"(others)"}, rest);
  return table.take();
}

Breakdown by_tier(const Statistics& statistics) {
  Breakdown table{"By tier", {"TIER", ">HITS", ">SAVED", ">ENTRIES", ">USED", ">SIZE"}};
  for (const auto& [path, use] : statistics.tiers) {
    const Cells holdings = use.entries
                               ? Cells{std::to_string(*use.entries),
                                       std::to_string(use.entries_used), human_size(use.bytes)}
                               : Cells{"-", "-", "-"};
    table.rows.push_back(
        Cells{path, std::to_string(use.totals.hits), human_time(use.totals.saved)} + holdings);
  }
  return table;
}

Breakdown by_user(const Statistics& statistics) {
  TotalsTable table("By user", {"USER", ">SIZE", ">JOBS"}, statistics);
  for (const auto& [user, use] : statistics.users) {
    table.add({user_name(user), human_size(use.bytes), std::to_string(use.jobs)}, use.totals);
  }
  return table.take();
}

} // namespace

std::string Breakdown::text() const {
  Table table(headings);
  for (const auto& row : rows) table.add(row);
  return table.text();
}

Breakdown breakdown_of(const MemoryReport& memory) {
  Breakdown table{"Memory caches",
                  {"MEMORY CACHE", ">LIMIT", ">PEAK", ">HITS", ">MISSES", ">EVICTIONS"}};
  const auto add = [&](const std::string& name, const MemoryUse& use) {
    table.rows.push_back({name, limit_in_words(use), human_size(use.peak), std::to_string(use.hits),
                          std::to_string(use.misses), std::to_string(use.evictions)});
  };
  if (memory.empty()) return table;
  add("(budget)", memory.budget);
  MemoryUse rest;
  for (const auto& name : memory.busiest_first()) {
    if (table.rows.size() <= k_most_rows && name != MemoryReport::k_other_caches) {
      add(name, memory.caches.at(name));
    } else {
      rest += memory.caches.at(name);
    }
  }
  if (rest.was_used()) add(MemoryReport::k_other_caches, rest);
  return table;
}

std::vector<Breakdown> breakdowns_of(const Statistics& statistics) {
  std::vector<Breakdown> all{by_framework(statistics), by_package(statistics), by_tier(statistics)};
  if (statistics.is_of_all_users) all.push_back(by_user(statistics));
  all.push_back(breakdown_of(statistics.memory));
  std::erase_if(all, [](const Breakdown& one) { return one.rows.empty(); });
  return all;
}

} // namespace jitstash
