#include "inspect/statistics.h"

#include "config/catalog.h"
#include "pack/bundle.h"
#include "tier/rewrite.h"
#include "util/threads.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_costliest_shown = 10;

void add_job(Statistics& statistics, const JobUsage& job) {
  const Totals whole = job.totals();
  statistics.totals += whole;
  statistics.jobs.push_back({job.end, whole});
  for (const auto& [namespace_name, totals] : job.namespaces) {
    const std::string framework = framework_of(namespace_name);
    statistics.frameworks[framework] += totals;
    if (job.packages.empty() || !has_packages(namespace_name))
      statistics.packages['(' + framework + ')'] += totals;
  }
  for (const auto& [name, totals] : job.packages) statistics.packages[name] += totals;
  for (const auto& [place, totals] : job.sources) statistics.tiers[place].totals += totals;
  ++statistics.users[job.user].jobs;
  statistics.users[job.user].totals += whole;
  statistics.memory += job.memory;
}

struct Holdings {
  std::vector<std::uint64_t> ids; ///< These are the low halves, as in Usage::last_use.
  std::map<uid_t, std::uint64_t> bytes;
  std::vector<uid_t> users;
};

Result<Holdings> read_holdings(const Tier& tier) {
  Holdings holdings;
  holdings.users = tier.list_users().value_or(std::vector<uid_t>{});
  for (const PackRef& ref : TRY(tier.list({})).packs) {
    holdings.bytes[ref.owner] += ref.size;
    // A pack that is damaged or gone counts for no entries; `verify` is there to report it.
    const auto pack = open_pack(tier, ref, 0);
    if (!pack) continue;
    const std::set<Digest> tables = ref.is_bundle() ? ids_of_tables(*pack) : std::set<Digest>{};
    for (const Slot& slot : pack->index().slots()) {
      if (!tables.contains(slot.id)) holdings.ids.push_back(slot.id.low);
    }
  }
  std::ranges::sort(holdings.ids);
  holdings.ids.erase(std::ranges::unique(holdings.ids).begin(), holdings.ids.end());
  return holdings;
}

} // namespace

Statistics Statistics::of(const Usage& usage, Time since) {
  Statistics statistics;
  std::map<std::pair<std::string, std::string>, Miss> misses;
  for (const auto& [id, job] : usage.jobs) {
    if (job.end < since) continue;
    add_job(statistics, job);
    for (const Event& compile : job.compiles) {
      const std::string label = compile.label.empty() ? compile.id.hex() : compile.label;
      const std::string framework = framework_of(compile.namespace_name);
      Miss& miss = misses[{framework, label}];
      miss = {framework, label, compile.detail, miss.jobs + 1,
              saturating_sum(miss.time, compile.time)};
    }
  }
  std::ranges::stable_sort(statistics.jobs, {}, &Job::end);
  for (auto& [name, miss] : misses) statistics.costliest.push_back(std::move(miss));
  std::ranges::stable_sort(statistics.costliest, std::greater(), &Miss::time);
  statistics.costliest.resize(std::min(misses.size(), k_costliest_shown));
  return statistics;
}

Result<void> Statistics::add_holdings(const std::shared_ptr<const Tier>& tier, const Usage& usage,
                                      Time since, Duration timeout) {
  const Holdings holdings =
      TRY(AbandonableTask<Holdings>(tier->path(), [whole = tier->trusting_all()] {
            return read_holdings(*whole);
          }).await(deadline_in(timeout)));
  const auto is_other = [&](uid_t user) { return user != tier->trust().self; };
  leaves_out_users =
      leaves_out_users || (!is_of_all_users && std::ranges::any_of(holdings.users, is_other));
  TierUse& use = tiers[tier->path()];
  use.entries = holdings.ids.size();
  for (const std::uint64_t id : holdings.ids) {
    const auto used = usage.last_use.find(id);
    if (used != usage.last_use.end() && used->second >= since) ++use.entries_used;
  }
  for (const auto& [owner, bytes] : holdings.bytes) {
    use.bytes += bytes;
    if (is_of_all_users || owner == tier->trust().self) users[owner].bytes += bytes;
  }
  return {};
}

std::optional<double> hit_rate(const Totals& totals) {
  const std::uint64_t lookups = totals.hits + totals.compiles;
  if (lookups == 0) return std::nullopt;
  return static_cast<double>(totals.hits) / static_cast<double>(lookups);
}

} // namespace jitstash
