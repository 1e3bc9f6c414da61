#include "run/report.h"

#include "os/files.h"
#include "util/quantity.h"
#include "util/text.h"
#include "util/threads.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ranges>

namespace jitstash {
namespace {

constexpr Duration k_short_wait = std::chrono::milliseconds(500);

std::optional<int> descriptor_named(const std::string& path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  if (parent_of(path) != "/dev/fd" && parent_of(path) != "/proc/self/fd") return std::nullopt;
  return leading_number<int>(path.substr(path.rfind('/') + 1));
}

/// Empties the file if it is a plain one, or returns the descriptor that a link to it names.
Result<std::optional<int>> empty_plain_file(FileSystem& file_system, std::string path) {
  constexpr int k_most_links = 8;
  const File top = file_system.top();
  for (int links = 0; links < k_most_links && S_ISLNK(TRY(top.status(path)).mode); ++links) {
    const std::string target = TRY(top.link_target(path));
    path = tidy_path(target.starts_with('/') ? target : join({parent_of(path), target}, "/"));
    if (const auto descriptor = descriptor_named(path)) return descriptor;
  }
  // To open and close a named pipe would end its reader.
  const FileStatus status = TRY(top.status(path));
  if (status.is_file() && status.size > 0) TRY(top.open(path, O_WRONLY | O_TRUNC));
  return std::nullopt;
}

std::string in_words(const MemoryUse& use) {
  return fmt::format("limit {}, peak {}, {}, {}, {}", limit_in_words(use), human_size(use.peak),
                     counted(use.hits, "hit", "hits"), counted(use.misses, "miss", "misses"),
                     counted(use.evictions, "eviction", "evictions"));
}

void say_memory(const MemoryReport& memory) {
  constexpr std::size_t k_caches_shown = 10;
  say("memory budget: " + in_words(memory.budget));
  const auto names = memory.busiest_first();
  for (const auto& name : names | std::views::take(k_caches_shown)) {
    say(fmt::format("  {}: {}", name, in_words(memory.caches.at(name))));
  }
  if (names.size() > k_caches_shown) {
    say(fmt::format("  and {} more, which --report lists", names.size() - k_caches_shown));
  }
}

} // namespace

Json json_of(const Totals& totals) {
  return {{"hits", totals.hits},
          {"compiles", totals.compiles},
          {"uncacheable", totals.uncacheable},
          {"published", totals.published},
          {"seconds_saved", to_seconds(totals.saved)},
          {"seconds_compiling", to_seconds(totals.compiling)},
          {"unmarked", totals.unmarked},
          {"seconds_unmarked", to_seconds(totals.compiling_unmarked)}};
}

Json json_of(const MemoryUse& use) {
  return {{"limit", use.limit >= MemoryUse::k_no_limit ? Json() : Json(use.limit)},
          {"peak", use.peak},
          {"hits", use.hits},
          {"misses", use.misses},
          {"evictions", use.evictions},
          {"too_large", use.too_large}};
}

Json json_of(const MemoryReport& memory) {
  if (memory.empty()) return {};
  Json json = json_of(memory.budget);
  for (const auto& [name, use] : memory.caches) json["caches"][name] = json_of(use);
  return json;
}

Json json_of(const RunSummary& summary, std::optional<int> exit_status) {
  Json report{{"version", JITSTASH_VERSION},
              {"exit_status", exit_status ? Json(*exit_status) : Json()}};
  report.update(json_of(summary.totals));
  report["namespaces"] = Json::object();
  for (const auto& [name, totals] : summary.namespaces)
    report["namespaces"][name] = json_of(totals);
  report["compiled"] = Json::array();
  for (const Event& event : summary.compiles) {
    report["compiled"].push_back(
        {{"namespace", event.namespace_name},
         {"label", event.label},
         {"seconds", to_seconds(event.time)},
         {"uncacheable", event.detail.empty() ? Json() : Json(event.detail)}});
  }
  report["memory"] = json_of(summary.memory);
  report["warnings"] = summary.problems;
  return report;
}

std::string limit_in_words(const MemoryUse& use) {
  return use.limit >= MemoryUse::k_no_limit ? "none" : human_size(use.limit);
}

std::string advice_on_unmarked(const Totals& totals) {
  if (totals.unmarked == 0) return {};
  return fmt::format(
      "{} more went into {} that the program did not ask to cache; --cache all would cache {}.",
      human_time(totals.compiling_unmarked), counted(totals.unmarked, "compile", "compiles"),
      totals.unmarked == 1 ? "it" : "them");
}

void say_summary(const std::vector<Event>& events) {
  const RunSummary summary = RunSummary::of(events);
  const Totals& totals = summary.totals;
  std::string compiles = counted(totals.compiles, "compile", "compiles");
  if (totals.compiles > 0) {
    const std::string uncacheable =
        totals.uncacheable == 0 ? "" : fmt::format(", {} uncacheable", totals.uncacheable);
    compiles += fmt::format(" ({:.1f} s{})", to_seconds(totals.compiling), uncacheable);
  }
  if (!summary.namespaces.empty() || summary.memory.empty())
    say(fmt::format("{}, {}, {:.1f} s saved", counted(totals.hits, "hit", "hits"), compiles,
                    to_seconds(totals.saved)));
  if (totals.unmarked > 0) say(advice_on_unmarked(totals));
  if (!summary.memory.empty()) say_memory(summary.memory);
}

ReportFile::ReportFile(FileSystem& file_system, const Context& context)
    : m_file_system(&file_system), m_timeout(context.settings.timeout) {
  m_path = context.job.with_rank(context.settings.report);
  auto descriptor = descriptor_named(m_path);
  if (!descriptor) {
    m_emptying.emplace(
        m_path, [&file_system, path = m_path] { return empty_plain_file(file_system, path); });
    if (!m_emptying->is_done_by(deadline_in(k_short_wait))) return;
    descriptor = m_emptying->await({}).value_or(std::nullopt);
    m_emptying.reset();
  }
  if (!descriptor) return;
  m_stream = file_system.inherited(*descriptor, m_path).map([](File file) {
    return std::make_shared<const File>(std::move(file));
  });
}

std::optional<std::string> ReportFile::write(const std::vector<Event>& events,
                                             std::optional<int> exit_status, bool after_timeout) {
  const Deadline deadline = deadline_in(after_timeout ? k_short_wait : m_timeout);
  const auto work = [&file_system = *m_file_system, path = m_path, stream = m_stream,
                     text =
                         to_text(json_of(RunSummary::of(events), exit_status))]() -> Result<void> {
    return stream ? TRY(*stream)->write(text) : write_users_file(file_system, path, text);
  };
  const auto written = m_emptying && !m_emptying->is_done_by(deadline)
                           ? m_emptying->await(deadline).map([](const auto&) {})
                           : AbandonableTask<void>(m_path, work).await(deadline);
  if (written) return std::nullopt;
  return fmt::format("cannot write the report ({}). Change JITSTASH_REPORT.",
                     written.error().message());
}

} // namespace jitstash
