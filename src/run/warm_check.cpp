#include "run/warm_check.h"

#include "os/machine.h"
#include "usage/usage.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {

std::optional<std::string> why_not_warm(const std::vector<Event>& events, bool needs_proof,
                                        bool filled, const Settings& settings) {
  constexpr std::size_t k_misses_named = 3;
  std::size_t misses = 0;
  std::vector<std::string> named;
  for (const Event& event : events) {
    if (!event.is_miss() || misses++ >= k_misses_named) continue;
    named.push_back(event.label.empty() ? event.id.hex() : event.label);
  }
  if (misses > named.size()) named.emplace_back("...");
  if (misses > 0) {
    // A job that may not write to a tier leaves its record only on the node.
    const bool is_local = settings.share != ShareMode::readwrite;
    return fmt::format("the cache is not warm: {} ({}). \"jitstash explain\"{} says why.",
                       counted(misses, "compile", "compiles"), join(named, ", "),
                       is_local ? " on " + host_name() : "");
  }
  if (!needs_proof) return std::nullopt;

  if (const auto hidden = std::ranges::find_if(events, &Event::hides_compiles);
      hidden != events.end()) {
    return "nothing shows that the cache is warm: " + hidden->detail;
  }
  // A check that fails leaves what it has compiled on the node, and a second try must not pass on
  // that.
  const auto is_from_node = [](const Event& event) {
    return event.kind == Event::Kind::hit && event.notes == k_from_node;
  };
  if (const auto hits = std::ranges::count_if(events, is_from_node);
      hits > 0 && settings.share == ShareMode::read) {
    return fmt::format("the tiers are not warm: {} only on this node, from an earlier run.",
                       counted(static_cast<std::size_t>(hits), "entry is", "entries are"));
  }
  const auto is_lookup = [](const Event& event) {
    return event.kind == Event::Kind::hit || event.kind == Event::Kind::compile;
  };
  if (filled || std::ranges::any_of(events, is_lookup)) return std::nullopt;
  return "nothing shows that the cache is warm: no program on this node looked anything up. Run "
         "the launcher on each node, without --cache none, and see \"jitstash doctor\".";
}

} // namespace jitstash
