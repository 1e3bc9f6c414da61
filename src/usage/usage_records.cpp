#include "usage/usage_records.h"

#include "util/quantity.h"

#include <algorithm>

namespace jitstash {
namespace {

// Each record that is folded costs two metadata operations. Taking two for each one added makes
// their number fall; only a burst of jobs that ended together needs more.
constexpr std::size_t k_records_folded = 2;
constexpr std::size_t k_records_in_a_burst = 12;
constexpr std::size_t k_most_records_read = 256;
constexpr int k_most_attempts = 8;
constexpr Duration k_tolerated_skew = std::chrono::seconds(1);
constexpr const char* k_eviction_file = "horizon";

Result<Usage> read_usage_record(const UsageStore& store, const std::string& name) {
  return Usage::decode(TRY(store.read(name, Usage::k_largest)), store.path() + '/' + name);
}

/// A record that is missing or damaged counts as an empty one.
Result<Usage> read_eviction_record(const UsageStore& store) {
  auto usage = read_usage_record(store, k_eviction_file);
  return usage || usage.error().is_unread() ? usage : Usage{};
}

/// Fails with `stale` if a record has vanished: it was folded into one that the listing may lack.
Result<UsageRecords> read_listed_records(const Tier& tier, uid_t user, std::size_t most) {
  const auto store = TRY(tier.open_usage_of(user));
  auto names = TRY(store->list());
  std::erase_if(names, [](const auto& name) {
    return !is_generated_name(name, k_usage_suffix) && name != k_eviction_file;
  });
  names.resize(std::min(names.size(), most));
  UsageRecords records;
  for (const auto& name : names) {
    const auto usage = read_usage_record(*store, name);
    if (failed_as(usage, ErrorKind::missing)) {
      return fail(ErrorKind::stale, store->path(), "its records keep changing");
    }
    if (usage) {
      records.usage.merge(*usage);
    } else {
      records.problems.push_back(usage.error());
    }
  }
  return records;
}

void add_records(UsageRecords& records, const Tier& tier, uid_t user, std::size_t most) {
  auto read = read_listed_records(tier, user, most);
  for (int attempt = 1; failed_as(read, ErrorKind::stale) && attempt < k_most_attempts; ++attempt) {
    read = read_listed_records(tier, user, most);
  }
  if (read) {
    for (auto& [id, job] : read->usage.jobs) job.user = user;
    records.usage.merge(read->usage);
    std::ranges::move(read->problems, std::back_inserter(records.problems));
  } else if (read.error().kind != ErrorKind::missing) {
    records.problems.push_back(read.error());
  }
}

/// Merges a few of the store's records into `usage`, and returns the names that it replaces.
Result<std::vector<std::string>> fold_into(Usage& usage, const UsageStore& store) {
  auto names = TRY(store.list());
  std::erase_if(names, [](const auto& name) { return !is_generated_name(name, k_usage_suffix); });
  const bool is_burst = names.size() > k_records_in_a_burst;
  names.resize(std::min(names.size(), is_burst ? k_most_records_read : k_records_folded));
  std::erase_if(names, [&](const std::string& name) {
    const auto earlier = read_usage_record(store, name);
    if (earlier) usage.merge(*earlier);
    return !earlier && earlier.error().kind != ErrorKind::damaged;
  });
  return names;
}

} // namespace

Result<void> leave_usage(const UsageStore& store, Usage usage, bool may_fold) {
  std::vector<std::string> folded;
  const auto content = [&](Duration server_ahead) -> Result<std::string> {
    // By a clock that is behind the server's, what this job has just used would seem old.
    if (server_ahead > k_tolerated_skew) {
      for (auto& [id, time] : usage.last_use) time += server_ahead;
    }
    if (may_fold) folded = TRY(fold_into(usage, store));
    return usage.encode();
  };
  TRY(store.write(random_name() + std::string(k_usage_suffix), content));
  for (const auto& name : folded) best_effort(store.remove(name));
  return {};
}

Result<void> remove_usage_record(const Tier& tier, const std::string& path) {
  const auto own = tier.open_usage_of(tier.trust().self);
  const auto slash = path.rfind('/');
  if (own && path.substr(0, slash) == (*own)->path()) return (*own)->remove(path.substr(slash + 1));
  return fail(ErrorKind::read_only, path, "only its owner can remove it");
}

std::uint64_t usage_bytes(const Tier& tier) {
  return tier.own_usage_size() + Usage{}.encode().size();
}

Result<Time> read_evicted_before(const Tier& tier) {
  const auto own = tier.open_usage_of(tier.trust().self);
  if (failed_as(own, ErrorKind::missing)) return Time{};
  if (!own) return Failure(own.error());
  return TRY(read_eviction_record(**own)).evicted_before;
}

Result<void> write_evicted_before(const UsageStore& store, Time evicted_before) {
  Usage usage = TRY(read_eviction_record(store));
  usage.evicted_before = std::max(usage.evicted_before, evicted_before);
  return store.write(k_eviction_file, [&](Duration) { return usage.encode(); });
}

UsageRecords read_usage_records(const Tier& tier, std::size_t other_users) {
  UsageRecords records;
  const uid_t self = tier.trust().self;
  add_records(records, tier, self, k_unlimited);
  const auto unread = std::ranges::find_if(records.problems, &Error::is_unread);
  if (unread != records.problems.end()) records.own_unread = *unread;
  if (other_users == 0) return records;

  const auto users = tier.list_users();
  if (!users && !records.own_unread) records.problems.push_back(users.error());
  const std::size_t most = other_users == k_unlimited ? k_unlimited : k_most_records_read;
  for (const uid_t user : users.value_or(std::vector<uid_t>{})) {
    if (user == self) continue;
    if (other_users-- == 0) break;
    add_records(records, tier, user, most);
  }
  return records;
}

} // namespace jitstash
