#include "usage/run_summary.h"

namespace jitstash {

void RunSummary::add(const Event& event, std::size_t most_compiles) {
  if (event.kind == Event::Kind::problem) {
    problems.insert(event.detail);
  } else if (event.kind == Event::Kind::memory) {
    ByteReader in(event.notes);
    memory += MemoryReport::decode(in);
  } else if (event.kind != Event::Kind::program) {
    totals.add(event);
    namespaces[event.namespace_name].add(event);
  }
  if (event.kind == Event::Kind::compile && compiles.size() < most_compiles) {
    compiles.push_back({event.kind, event.namespace_name, event.label, event.time, event.detail});
  }
}

RunSummary RunSummary::of(const std::vector<Event>& events) {
  RunSummary summary;
  for (const Event& event : events) summary.add(event);
  return summary;
}

} // namespace jitstash
