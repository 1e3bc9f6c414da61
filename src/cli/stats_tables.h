#pragma once

#include "inspect/statistics.h"

namespace jitstash {

/// Holds one breakdown of the statistics as cells, for the terminal and for the page.
struct Breakdown {
  std::string title;
  std::vector<std::string> headings; ///< They are in the form that Table takes.
  std::vector<std::vector<std::string>> rows{};
  std::vector<Totals> totals{}; ///< If it has one for each row, the page draws bars.

  [[nodiscard]] std::string text() const;
};

/// Returns the breakdowns by framework, package, tier, user and memory cache that have any rows.
std::vector<Breakdown> breakdowns_of(const Statistics& statistics);

/// Returns the table of one job's memory caches.
Breakdown breakdown_of(const MemoryReport& memory);

} // namespace jitstash
