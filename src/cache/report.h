#pragma once

#include "base/json.h"
#include "cache/node.h"
#include "cache/usage.h"

namespace jitstash {

Json json_of(const Totals& totals);

/// "20 hits, 1 compile (0.3 s), 4.2 s saved"
std::string summary_line(const std::vector<Event>& events);

/// Writes the run's JSON report, if the settings ask for one. A failure becomes a warning.
void write_report(Node& node, const std::vector<Event>& events, std::optional<int> exit_status);

} // namespace jitstash
