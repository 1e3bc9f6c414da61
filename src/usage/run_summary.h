#pragma once

#include "usage/usage.h"

#include <set>

namespace jitstash {

/// Sums up the events of a run, or of one process, for its report.
struct RunSummary {
  Totals totals;
  std::map<std::string, Totals> namespaces;
  std::vector<Event> compiles;
  std::set<std::string> problems;
  MemoryReport memory;

  /// Lists a compile only while there are fewer than `most_compiles`, but always counts it.
  void add(const Event& event, std::size_t most_compiles = SIZE_MAX);
  static RunSummary of(const std::vector<Event>& events);
};

} // namespace jitstash
