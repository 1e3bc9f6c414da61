#include "usage/usage.h"

#include "pack/record.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace jitstash {
namespace {

constexpr std::string_view k_usage_namespace = "usage 1";
constexpr std::size_t k_most_uses = 250'000;
constexpr std::size_t k_most_namespaces = 64;
constexpr std::size_t k_most_problems = 8;
constexpr std::size_t k_compiles_of_last_job = 2000;
constexpr std::size_t k_compiles_of_older_job = 5;
constexpr std::size_t k_most_bytes_of_notes = k_mib;
// No real figure is larger, and sums of those that another user made up cannot overflow.
constexpr std::uint64_t k_largest_count = std::uint64_t{1} << 32;
constexpr Duration k_longest_time = std::chrono::hours(100'000);

void append_count(std::string& out, std::size_t count) {
  append_number(out, static_cast<std::uint32_t>(count));
}

void append_job(std::string& out, const JobUsage& job, bool is_last) {
  append_time(out, job.start);
  append_time(out, job.end);
  append_count(out, job.namespaces.size());
  for (const auto& [namespace_name, totals] : job.namespaces) {
    append_text(out, namespace_name);
    for (const auto count : {totals.hits, totals.compiles, totals.uncacheable}) {
      append_number(out, count);
    }
    append_duration(out, totals.saved);
    append_duration(out, totals.compiling);
  }
  const std::size_t kept =
      std::min(job.compiles.size(), is_last ? k_compiles_of_last_job : k_compiles_of_older_job);
  append_count(out, kept);
  std::size_t room = is_last ? k_most_bytes_of_notes : 0;
  for (const Event& event : std::span(job.compiles).first(kept)) {
    const std::string_view notes = event.notes.size() <= room ? event.notes : std::string_view();
    room -= notes.size();
    append_digest(out, event.id);
    append_duration(out, event.time);
    append_flag(out, event.stays_on_node);
    append_text(out, event.namespace_name);
    append_text(out, event.label);
    append_text(out, std::string_view(event.detail).substr(0, k_longest_label));
    append_text(out, notes);
  }
  append_count(out, is_last ? job.problems.size() : 0);
  if (!is_last) return;
  for (const auto& problem : job.problems) append_text(out, problem);
}

/// Calls `read` as often as the next number says, or fails `in` if that is more than `most`.
template <class Read> void read_list(ByteReader& in, std::size_t most, const Read& read) {
  const auto count = in.number<std::uint32_t>();
  if (count > most) in.bytes(in.rest().size() + 1);
  for (std::uint32_t i = 0; i < count && in.ok(); ++i) read();
}

Duration read_span(ByteReader& in) { return std::clamp(in.duration(), {}, k_longest_time); }
Time read_moment(ByteReader& in) { return std::max(in.time(), Time{}); }

JobUsage read_job(ByteReader& in) {
  JobUsage job;
  job.start = read_moment(in);
  job.end = read_moment(in);
  read_list(in, k_most_namespaces, [&] {
    Totals& totals = job.namespaces[std::string(in.text())];
    for (auto* count : {&totals.hits, &totals.compiles, &totals.uncacheable}) {
      *count = std::min(in.number<std::uint64_t>(), k_largest_count);
    }
    totals.saved = read_span(in);
    totals.compiling = read_span(in);
  });
  read_list(in, k_compiles_of_last_job, [&] {
    Event& event = job.compiles.emplace_back();
    event.kind = Event::Kind::compile;
    event.id = in.digest();
    event.time = read_span(in);
    event.stays_on_node = in.flag();
    for (auto* text : {&event.namespace_name, &event.label, &event.detail, &event.notes})
      *text = in.text();
  });
  read_list(in, k_most_problems, [&] { job.problems.emplace_back(in.text()); });
  return job;
}

/// Returns pointers to the `most` items of a map with the greatest `time_of`, greatest first.
template <class Map, class TimeOf> auto newest(const Map& map, std::size_t most, TimeOf time_of) {
  std::vector<const typename Map::value_type*> items;
  items.reserve(map.size());
  for (const auto& item : map) items.push_back(&item);
  std::ranges::stable_sort(items, std::greater(),
                           [&](auto* item) { return time_of(item->second); });
  if (items.size() > most) {
    items.erase(items.begin() + static_cast<std::ptrdiff_t>(most), items.end());
  }
  return items;
}

} // namespace

void Totals::add(const Event& event) {
  if (event.kind == Event::Kind::hit) {
    *this += {.hits = 1, .saved = event.time};
  } else if (event.kind == Event::Kind::compile) {
    *this +=
        {.compiles = 1, .uncacheable = event.detail.empty() ? 0U : 1U, .compiling = event.time};
  } else if (event.kind == Event::Kind::publish) {
    ++published;
  }
}

Totals& Totals::operator+=(const Totals& other) {
  hits += other.hits;
  compiles += other.compiles;
  uncacheable += other.uncacheable;
  published += other.published;
  saved = saturating_sum(saved, std::max(other.saved, {}));
  compiling = saturating_sum(compiling, std::max(other.compiling, {}));
  return *this;
}

void Usage::merge(const Usage& other) {
  for (const auto& [id, job] : other.jobs) {
    const auto [known, is_new] = jobs.emplace(id, job);
    if (job.compiles.size() >= known->second.compiles.size() && !is_new) known->second = job;
  }
  for (const auto& [id, time] : other.last_use) last_use[id] = std::max(last_use[id], time);
  evicted_before = std::max(evicted_before, other.evicted_before);
}

const JobUsage* Usage::last_job() const {
  const auto last = newest(jobs, 1, [](const JobUsage& job) { return job.end; });
  return last.empty() ? nullptr : &last.front()->second;
}

std::string Usage::encode(std::size_t most_jobs) const {
  std::string body;
  append_time(body, evicted_before);
  const auto kept = newest(jobs, most_jobs, [](const JobUsage& job) { return job.end; });
  append_count(body, kept.size());
  for (const auto* job : kept) {
    append_digest(body, job->first);
    append_job(body, job->second, job == kept.front());
  }
  const auto uses = newest(last_use, k_most_uses, std::identity());
  append_count(body, uses.size());
  for (const auto* use : uses) {
    append_number(body, use->first);
    append_time(body, use->second);
  }
  return Record::encode({k_usage_namespace, {}, {}, {}, {}}, body).bytes();
}

Result<Usage> Usage::decode(std::string bytes, const std::string& origin) {
  const auto damaged = [&] { return fail(ErrorKind::damaged, origin, "it is no usage record"); };
  const auto record = Record::parse(std::move(bytes), origin);
  if (!record || record->value_size() > k_largest) return damaged();
  if (record->info().namespace_name != k_usage_namespace) {
    return fail(ErrorKind::newer, origin, "a later version of jitstash wrote it");
  }
  const std::string body = record->value().value_or("");
  ByteReader in(body);
  Usage usage;
  usage.evicted_before = read_moment(in);
  read_list(in, k_most_jobs, [&] {
    const Digest id = in.digest();
    usage.jobs[id] = read_job(in);
  });
  read_list(in, k_most_uses, [&] {
    const auto id = in.number<std::uint64_t>();
    usage.last_use[id] = read_moment(in);
  });
  if (!in.ok()) return damaged();
  return usage;
}

void UsageCollector::add(const Event& event) {
  if (event.kind == Event::Kind::problem) {
    auto& problems = m_job.problems;
    if (problems.size() < k_most_problems && std::ranges::count(problems, event.detail) == 0) {
      problems.push_back(event.detail);
    }
  } else if (event.kind != Event::Kind::publish) {
    if (event.detail.empty()) m_used.push_back(event.id.low);
    if (event.kind == Event::Kind::hit) m_hits[event.namespace_name].insert(event.id);
    if (m_job.namespaces.size() == k_most_namespaces &&
        !m_job.namespaces.contains(event.namespace_name))
      return;
    m_job.namespaces[event.namespace_name].add(event);
    if (event.kind == Event::Kind::compile) m_job.compiles.push_back(event);
    if (m_job.compiles.size() == 2 * k_compiles_of_last_job) keep_costliest();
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
  compiles.resize(std::min(compiles.size(), k_compiles_of_last_job));
}

Usage UsageCollector::finish(Time start, Time end) {
  m_job.start = start;
  m_job.end = end;
  Usage usage;
  if (m_job.namespaces.empty()) return usage;
  keep_costliest();
  std::ranges::sort(m_used);
  for (const std::uint64_t id : m_used) usage.last_use.emplace_hint(usage.last_use.end(), id, end);
  usage.jobs.emplace(digest(random_name()), std::move(m_job));
  return usage;
}

} // namespace jitstash
