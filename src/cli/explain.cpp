#include "cli/commands.h"
#include "cli/output.h"
#include "config/catalog.h"
#include "inspect/explanation.h"
#include "node/recent_jobs.h"
#include "run/report.h"
#include "tier/open_tier.h"
#include "usage/history.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_jobs_listed = 20;

using NamedJob = std::pair<const Digest, JobUsage>;

std::string id_of(const NamedJob& job) {
  return job.second.identity.number.empty() ? job.first.short_hex() : job.second.identity.number;
}

bool is_called(const NamedJob& job, const std::string& name) {
  const JobIdentity& identity = job.second.identity;
  return name == identity.number || identity.number.starts_with(name + '.') ||
         name == job.first.short_hex() || name == identity.program;
}

/// Returns the job's identity as JSON, with null for what its record lacks.
Json identity_of(const NamedJob& job) {
  const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  const JobUsage& usage = job.second;
  return {{"id", id_of(job)},
          {"program", text(usage.identity.program)},
          {"host", text(usage.identity.host)},
          {"started", epoch_seconds(usage.start)},
          {"ended", epoch_seconds(usage.end)},
          {"hits", usage.totals().hits},
          {"compiles", usage.totals().compiles}};
}

std::string table_of(std::span<const NamedJob* const> jobs) {
  Table table({"JOB", "ENDED", "HOST", ">HITS", ">COMPILES", "PROGRAM"});
  for (const NamedJob* job : jobs.first(std::min(jobs.size(), k_jobs_listed))) {
    const JobUsage& usage = job->second;
    table.add({id_of(*job), local_time(usage.end), usage.identity.host,
               std::to_string(usage.totals().hits), std::to_string(usage.totals().compiles),
               usage.identity.program});
  }
  return table.text() + (jobs.size() > k_jobs_listed
                             ? fmt::format("  and {} earlier ones, which --json lists\n",
                                           jobs.size() - k_jobs_listed)
                             : "");
}

/// Returns the jobs that the user asks about, with the latest first.
Result<std::vector<const NamedJob*>> choose_jobs(const Invocation& invocation, const Usage& usage) {
  auto jobs = usage.latest_jobs();
  const std::string name(trim(invocation.job));
  if (name.empty()) return jobs;
  std::erase_if(jobs, [&](const NamedJob* job) { return !is_called(*job, name); });
  if (!jobs.empty()) return jobs;
  return fail(ErrorKind::invalid, "--job",
              fmt::format("no record has the id or program \"{}\"; \"jitstash explain --list\" "
                          "shows the jobs that have one",
                          name));
}

/// Of the steps of one scheduler's job, the user wants to hear of one that compiled.
const NamedJob& most_telling(const std::vector<const NamedJob*>& jobs, std::string_view asked) {
  const auto compiled = std::ranges::find_if(jobs, [&](const NamedJob* job) {
    return job->second.identity.number.starts_with(std::string(asked) + '.') &&
           job->second.totals().compiles > 0;
  });
  return compiled != jobs.end() ? **compiled : *jobs.front();
}

/// Returns the tiers that the job had, without those that have just failed to answer.
std::vector<std::shared_ptr<const Tier>> tiers_of_job(const JobUsage& job, const Context& context,
                                                      const std::vector<Error>& problems) {
  std::vector<std::shared_ptr<const Tier>> tiers;
  for (const auto& path :
       job.identity.tiers.empty() ? context.settings.tiers : job.identity.tiers) {
    if (std::ranges::count(problems, path, &Error::subject) == 0)
      tiers.push_back(open_tier(path, context.trust));
  }
  return tiers;
}

std::string heading_of(const NamedJob& job, const Context& context) {
  const JobIdentity& identity = job.second.identity;
  const Totals totals = job.second.totals();
  const bool has_other_path = !identity.tiers.empty() && identity.tiers != context.settings.tiers;
  return printable(
             fmt::format("Job {}{} ended {}, with {} and {} on {}.", id_of(job),
                         identity.program.empty() ? "" : fmt::format(" ({})", identity.program),
                         local_time(job.second.end), counted(totals.hits, "hit", "hits"),
                         counted(totals.compiles, "compile", "compiles"),
                         identity.host.empty() ? "its first node" : identity.host) +
             (has_other_path ? fmt::format(" Its path was {}.", join(identity.tiers, ":")) : "")) +
         '\n';
}

} // namespace

Result<int> command_explain(const Invocation& invocation) {
  const Context context = TRY(invocation.context());
  const auto node = node_directory_of(context);
  // A job with other flags, such as a check with --share read, has left its record only on the
  // node.
  Usage known;
  if (node)
    known = invocation.flags.at("path").empty() ? read_all_recent_jobs(*node)
                                                : recent_jobs_with(*node, context.settings.tiers);
  History history =
      History::read(tiers_of(context), false, context.settings.timeout, std::move(known));
  const auto finish = [&](Json json, const std::string& text) {
    json["skipped"] = json_of(history.problems);
    return print(invocation.as_json ? to_text(json) : text + skipped_lines(history.problems),
                 status_after(history.problems));
  };
  const auto jobs = TRY(choose_jobs(invocation, history.usage));
  if (invocation.lists_jobs) {
    Json all = Json::array();
    for (const NamedJob* job : jobs) all.push_back(identity_of(*job));
    return finish({{"jobs", all}}, jobs.empty() ? k_no_jobs : table_of(jobs));
  }
  if (jobs.empty()) return finish({{"ended", nullptr}, {"compiled", Json::array()}}, k_no_jobs);

  const NamedJob& named = most_telling(jobs, trim(invocation.job));
  const JobUsage& job = named.second;
  Table table({">TIME", "FRAMEWORK", "REASON", "LABEL"});
  Json json = identity_of(named);
  json["compiled"] = Json::array();
  for (const auto& [compile, reason, detail] :
       explain(job, tiers_of_job(job, context, history.problems), node, context.settings.timeout,
               history.problems)) {
    table.add({human_time(compile->time), framework_of(compile->namespace_name), reason,
               compile->label.empty() ? compile->id.hex() : compile->label});
    if (!detail.empty()) table.add({"", "", "", "  " + detail});
    json["compiled"].push_back({{"namespace", compile->namespace_name},
                                {"label", compile->label},
                                {"seconds", to_seconds(compile->time)},
                                {"reason", reason},
                                {"detail", detail}});
  }
  std::string text = heading_of(named, context) + table.text();
  if (job.totals().compiles > job.compiles.size()) {
    text += fmt::format("  The other {} were repeats, or too quick or too long ago to be listed.\n",
                        job.totals().compiles - job.compiles.size());
  }
  if (job.totals().unmarked > 0) text += advice_on_unmarked(job.totals()) + '\n';
  for (const auto& problem : job.problems)
    text += fmt::format("  warning: {}\n", printable(problem));
  json["seconds_unmarked"] = to_seconds(job.totals().compiling_unmarked);
  json["warnings"] = job.problems;
  return finish(json, text);
}

} // namespace jitstash
