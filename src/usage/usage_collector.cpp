#include "usage/usage_collector.h"

#include "os/process.h"
#include "usage/import_events.h"
#include "util/text.h"

#include <algorithm>

namespace jitstash {
namespace {

/// Counts the event under `name`, unless there are too many names. Returns whether it did.
bool add_to(std::map<std::string, Totals>& totals, std::string_view name, const Event& event) {
  const std::string key(name);
  if (key.empty() || (totals.size() == Usage::k_most_names && !totals.contains(key))) return false;
  totals[key].add(event);
  return true;
}

/// Other users may read a record, so of a volume's path it keeps only the last part.
MemoryReport for_a_record(const MemoryReport& whole) {
  MemoryReport kept{whole.budget, {}};
  for (const std::string& name : whole.busiest_first()) {
    std::string shown = name;
    if (const auto parts = split(name, '/'); parts.size() > 1) {
      shown = ".../" + parts.back();
    }
    if (kept.caches.size() + 1 >= Usage::k_most_memory_caches) shown = MemoryReport::k_other_caches;
    kept.caches[shown] += whole.caches.at(name);
  }
  return kept;
}

} // namespace

void UsageCollector::add(const Event& event) {
  using Kind = Event::Kind;
  if (event.kind == Kind::problem) {
    auto& problems = m_job.problems;
    if (problems.size() < Usage::k_most_problems &&
        std::ranges::count(problems, event.detail) == 0) {
      problems.push_back(event.detail);
    }
  } else if (event.kind == Kind::program) {
    std::string& program = m_job.identity.program;
    if (program.empty() || program == k_bare_python) program = event.label;
  } else if (event.kind == Kind::memory) {
    ByteReader in(event.notes);
    m_job.memory += MemoryReport::decode(in);
  } else if (event.kind == Kind::more_hits || event.kind == Kind::more_compiles) {
    const bool is_of_hits = event.kind == Kind::more_hits;
    for (const Digest& id : ids_in(event)) {
      if (!is_of_hits || m_hits[event.namespace_name].insert(id).second) m_used.push_back(id.low);
    }
    if (add_to(m_job.namespaces, event.namespace_name, event) && is_of_hits) {
      add_to(m_job.sources, event.notes, event);
    }
  } else if (event.kind == Kind::hit || event.kind == Kind::compile ||
             event.kind == Kind::unmarked) {
    if (event.kind != Kind::unmarked && event.detail.empty()) m_used.push_back(event.id.low);
    if (event.kind == Kind::hit) m_hits[event.namespace_name].insert(event.id);
    if (!add_to(m_job.namespaces, event.namespace_name, event)) return;
    add_to(m_job.packages, package_in(event.namespace_name, event.label), event);
    if (event.kind == Kind::hit) add_to(m_job.sources, event.notes, event);
    if (event.kind == Kind::compile) m_job.compiles.push_back(event);
    if (m_job.compiles.size() == 2 * Usage::k_most_compiles) keep_costliest();
  }
}

void UsageCollector::keep_costliest() {
  // Ranks that cannot wait for each other compile the same entry, which is listed once.
  auto& compiles = m_job.compiles;
  const auto identity = [](const Event& event) { return std::tie(event.id, event.label); };
  std::ranges::stable_sort(compiles, {}, identity);
  const auto repeats = std::ranges::unique(compiles, {}, identity);
  compiles.erase(repeats.begin(), repeats.end());
  std::ranges::stable_sort(compiles, std::greater(), &Event::time);
  compiles.resize(std::min(compiles.size(), Usage::k_most_compiles));
}

Usage UsageCollector::finish(Time start, Time end, JobIdentity identity) {
  Usage usage;
  if (m_job.namespaces.empty() && m_job.memory.empty()) return usage;
  m_job.start = start;
  m_job.end = end;
  const std::string& seen = m_job.identity.program;
  if (identity.program.empty() || (!seen.empty() && seen != k_bare_python)) identity.program = seen;
  identity.tiers.resize(std::min(identity.tiers.size(), Usage::k_most_names));
  m_job.identity = std::move(identity);
  m_job.memory = for_a_record(m_job.memory);
  keep_costliest();
  usage.note_use(std::move(m_used), end);
  usage.jobs.emplace(digest(random_name()), std::move(m_job));
  return usage;
}

} // namespace jitstash
