#include "usage/usage.h"

#include "pack/record.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace jitstash {
namespace {

constexpr std::string_view k_usage_namespace = "usage 1";
constexpr std::size_t k_most_uses = 250'000;
constexpr std::size_t k_compiles_of_old_job = 5;
constexpr std::size_t k_most_bytes_of_notes = k_mib;
// The jobs before the last keep their compiles for `explain --job`, as far as these bytes last.
constexpr std::size_t k_bytes_for_earlier_jobs = k_mib;
// No real figure is larger, and sums of those that another user made up cannot overflow.
constexpr std::uint64_t k_largest_count = std::uint64_t{1} << 32;
constexpr Duration k_longest_time = std::chrono::hours(100'000);

void append_count(std::string& out, std::size_t count) {
  append_number(out, static_cast<std::uint32_t>(count));
}

/// A job that is not `whole` keeps only a few compiles, and no notes or problems.
void append_job(std::string& out, const JobUsage& job, bool is_whole) {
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
      std::min(job.compiles.size(), is_whole ? Usage::k_most_compiles : k_compiles_of_old_job);
  append_count(out, kept);
  std::size_t room = is_whole ? k_most_bytes_of_notes : 0;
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
  append_count(out, is_whole ? job.problems.size() : 0);
  if (!is_whole) return;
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
  read_list(in, Usage::k_most_names, [&] {
    Totals& totals = job.namespaces[std::string(in.text())];
    for (auto* count : {&totals.hits, &totals.compiles, &totals.uncacheable}) {
      *count = std::min(in.number<std::uint64_t>(), k_largest_count);
    }
    totals.saved = read_span(in);
    totals.compiling = read_span(in);
  });
  read_list(in, Usage::k_most_compiles, [&] {
    Event& event = job.compiles.emplace_back();
    event.kind = Event::Kind::compile;
    event.id = in.digest();
    event.time = read_span(in);
    event.stays_on_node = in.flag();
    for (auto* text : {&event.namespace_name, &event.label, &event.detail, &event.notes})
      *text = in.text();
  });
  read_list(in, Usage::k_most_problems, [&] { job.problems.emplace_back(in.text()); });
  return job;
}

void append_totals(std::string& out, const std::map<std::string, Totals>& named) {
  append_count(out, named.size());
  for (const auto& [name, totals] : named) {
    append_text(out, name);
    for (const auto count : {totals.hits, totals.compiles, totals.uncacheable, totals.unmarked}) {
      append_number(out, count);
    }
    for (const auto time : {totals.saved, totals.compiling, totals.compiling_unmarked}) {
      append_duration(out, time);
    }
  }
}

std::map<std::string, Totals> read_totals(ByteReader& in) {
  std::map<std::string, Totals> named;
  read_list(in, Usage::k_most_names, [&] {
    Totals& totals = named[std::string(in.text())];
    for (auto* count : {&totals.hits, &totals.compiles, &totals.uncacheable, &totals.unmarked}) {
      *count = std::min(in.number<std::uint64_t>(), k_largest_count);
    }
    for (auto* time : {&totals.saved, &totals.compiling, &totals.compiling_unmarked}) {
      *time = read_span(in);
    }
  });
  return named;
}

/// The details follow all that version 0.1 reads, and it ignores them.
std::string details_of(const JobUsage& job) {
  std::string out;
  const JobIdentity& identity = job.identity;
  for (const auto* text : {&identity.program, &identity.host, &identity.number})
    append_text(out, *text);
  append_count(out, identity.tiers.size());
  for (const auto& tier : identity.tiers) append_text(out, tier);
  for (const auto* named : {&job.namespaces, &job.packages, &job.sources})
    append_totals(out, *named);
  job.memory.encode(out);
  return out;
}

/// Returns whether the details are whole. What follows them is a later version's.
bool read_details(ByteReader in, JobUsage& job) {
  JobIdentity& identity = job.identity;
  identity = {};
  for (auto* text : {&identity.program, &identity.host, &identity.number}) *text = in.text();
  read_list(in, Usage::k_most_names, [&] { identity.tiers.emplace_back(in.text()); });
  for (auto* named : {&job.namespaces, &job.packages, &job.sources}) *named = read_totals(in);
  job.memory = MemoryReport::decode(in);
  return in.ok() && job.memory.caches.size() <= Usage::k_most_memory_caches;
}

/// Of two copies of one job, one may have lost its details or notes in a fold.
auto completeness_of(const JobUsage& job) {
  return std::tuple(!job.identity.host.empty(), job.compiles.size(),
                    !job.compiles.empty() && !job.compiles.front().notes.empty());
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

std::string_view package_in(std::string_view namespace_name, std::string_view label) {
  constexpr std::string_view k_loop = "loop of ";
  if (!has_packages(namespace_name)) return {};
  if (label.starts_with(k_loop)) label.remove_prefix(k_loop.size());
  return label.substr(0, label.find_first_of(".("));
}

void Totals::add(const Event& event) {
  if (event.kind == Event::Kind::hit) {
    *this += {.hits = 1, .saved = event.time};
  } else if (event.kind == Event::Kind::compile) {
    *this +=
        {.compiles = 1, .uncacheable = event.detail.empty() ? 0U : 1U, .compiling = event.time};
  } else if (event.kind == Event::Kind::publish) {
    ++published;
  } else if (event.kind == Event::Kind::unmarked) {
    *this += {.unmarked = 1, .compiling_unmarked = event.time};
  } else if (event.kind == Event::Kind::more_hits) {
    *this += {.saved = event.time};
  } else if (event.kind == Event::Kind::more_compiles) {
    *this += {.compiling = event.time};
  }
}

Totals& Totals::operator+=(const Totals& other) {
  hits += other.hits;
  compiles += other.compiles;
  uncacheable += other.uncacheable;
  published += other.published;
  saved = saturating_sum(saved, std::max(other.saved, {}));
  compiling = saturating_sum(compiling, std::max(other.compiling, {}));
  unmarked += other.unmarked;
  compiling_unmarked = saturating_sum(compiling_unmarked, std::max(other.compiling_unmarked, {}));
  return *this;
}

bool JobUsage::may_have_read(const std::string& tier) const {
  return identity.tiers.empty() || std::ranges::count(identity.tiers, tier) > 0;
}

Totals JobUsage::totals() const {
  Totals sum;
  for (const auto& [name, part] : namespaces) sum += part;
  return sum;
}

void Usage::merge(const Usage& other) {
  for (const auto& [id, job] : other.jobs) {
    const auto [known, is_new] = jobs.emplace(id, job);
    if (!is_new && completeness_of(job) >= completeness_of(known->second)) known->second = job;
  }
  for (const auto& [id, time] : other.last_use) {
    Time& known = last_use.try_emplace(last_use.end(), id)->second;
    known = std::max(known, time);
  }
  evicted_before = std::max(evicted_before, other.evicted_before);
}

void Usage::note_use(std::vector<std::uint64_t> ids, Time time) {
  std::ranges::sort(ids);
  for (const std::uint64_t id : ids) last_use.insert_or_assign(last_use.end(), id, time);
}

std::vector<const std::pair<const Digest, JobUsage>*> Usage::latest_jobs() const {
  return newest(jobs, jobs.size(), [](const JobUsage& job) { return job.end; });
}

std::string Usage::encode(std::size_t most_jobs) const {
  std::string body;
  append_time(body, evicted_before);
  auto kept = latest_jobs();
  kept.resize(std::min(kept.size(), most_jobs));
  append_count(body, kept.size());
  std::size_t whole_until = body.max_size();
  for (const auto* job : kept) {
    append_digest(body, job->first);
    append_job(body, job->second, body.size() < whole_until);
    whole_until = std::min(whole_until, body.size() + k_bytes_for_earlier_jobs);
  }
  const auto uses = newest(last_use, k_most_uses, std::identity());
  append_count(body, uses.size());
  for (const auto* use : uses) {
    append_number(body, use->first);
    append_time(body, use->second);
  }
  append_count(body, kept.size());
  for (const auto* job : kept) {
    append_digest(body, job->first);
    append_text(body, details_of(job->second));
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
    usage.last_use.insert_or_assign(usage.last_use.end(), id, read_moment(in));
  });
  bool is_whole = true;
  if (!in.rest().empty()) {
    read_list(in, k_most_jobs, [&] {
      const auto job = usage.jobs.find(in.digest());
      is_whole =
          is_whole && job != usage.jobs.end() && read_details(ByteReader(in.text()), job->second);
    });
  }
  if (!in.ok() || !is_whole) return damaged();
  return usage;
}

} // namespace jitstash
