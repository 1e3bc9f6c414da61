#pragma once

#include "usage/usage.h"

#include <optional>

namespace jitstash {

/// Returns what stands before the version, such as "numba" for "numba-0.61.2-k1".
std::string framework_of(std::string_view namespace_name);

/// Sums up the sampled jobs, to show whether caching pays.
struct Statistics {
  struct Miss {
    std::string framework;
    std::string label;
    std::string why_uncacheable;
    std::size_t jobs = 0;
    Duration time{};
  };
  struct Job {
    Time end;
    Totals totals;
  };

  Totals totals;
  std::map<std::string, Totals> frameworks;
  std::vector<Job> jobs; ///< The oldest comes first.
  std::vector<Miss> costliest;

  static Statistics of(const Usage& usage);
};

/// Returns a share between 0 and 1, or nothing if nothing was looked up.
std::optional<double> hit_rate(const Totals& totals);

} // namespace jitstash
