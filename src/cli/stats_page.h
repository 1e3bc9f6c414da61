#pragma once

#include "inspect/statistics.h"

namespace jitstash {

constexpr const char* k_sampling = "one node of each job";
constexpr const char* k_how_counted =
    "Figures are sums over the processes on one node of each job.";

/// Each of these two returns one sentence. The statistics must have a job.
std::string summary_of(const Statistics& statistics);
std::string period_of(const Statistics& statistics);

/// Returns an HTML page that loads nothing else and runs no script.
std::string stats_page(const Statistics& statistics);

} // namespace jitstash
