#include "usage/usage_records.h"
#include "util/quantity.h"

#include <fmt/format.h>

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

Result<AtomicFile> begin_usage(const TierWriter& records) {
  return records.create(random_name() + std::string(k_unfinished_suffix));
}

Result<void> write_usage(AtomicFile unfinished, const std::string& name, const Usage& usage) {
  TRY(unfinished.file().write(usage.encode()));
  return unfinished.commit(name);
}

/// A tier that is a file has no records, and nor has a user whose directory is none.
bool is_absent(const Error& error) {
  return error.kind == ErrorKind::missing || error.kind == ErrorKind::not_directory;
}

Result<Usage> read_eviction_file(const Result<File>& directory) {
  auto usage =
      directory.and_then([](const File& own) { return read_usage_file(own, k_eviction_file); });
  return usage || (usage.error().is_unread() && !is_absent(usage.error())) ? usage : Usage{};
}

Result<File> usage_directory_of(const Tier& tier, const std::string& user) {
  return TRY(tier.user_directory(user)).directory(k_usage_directory);
}

/// Fails with `stale` if a record has vanished: it was folded into one that the listing may lack.
Result<UsageRecords> read_listed_records(const Tier& tier, const std::string& user,
                                         std::size_t most) {
  UsageRecords records;
  const File directory = TRY(usage_directory_of(tier, user));
  const uid_t self = tier.trust().self;
  if (user == std::to_string(self) && TRY(directory.status()).owner != self) return records;
  auto names = TRY(directory.list());
  std::erase_if(names, [](const auto& name) {
    return !is_ours(name, k_usage_suffix) && name != k_eviction_file;
  });
  names.resize(std::min(names.size(), most));
  for (const auto& name : names) {
    const auto usage = read_usage_file(directory, name);
    if (failed_as(usage, ErrorKind::missing)) {
      return fail(ErrorKind::stale, directory.path(), "its records keep changing");
    }
    if (usage) {
      records.usage.merge(*usage);
    } else {
      records.problems.push_back(usage.error());
    }
  }
  return records;
}

void add_records(UsageRecords& records, const Tier& tier, const std::string& user,
                 std::size_t most) {
  auto read = read_listed_records(tier, user, most);
  for (int attempt = 1; failed_as(read, ErrorKind::stale) && attempt < k_most_attempts; ++attempt) {
    read = read_listed_records(tier, user, most);
  }
  if (read) {
    records.usage.merge(read->usage);
    std::ranges::move(read->problems, std::back_inserter(records.problems));
  } else if (!is_absent(read.error())) {
    records.problems.push_back(read.error());
  }
}

} // namespace

Result<Usage> read_usage_file(const File& directory, const std::string& name) {
  const File file = TRY(directory.open_to_read(name));
  const FileStatus status = TRY(file.status());
  if (!status.is_file() || status.size > Usage::k_largest) {
    return fail(ErrorKind::damaged, file.path(), "it is no usage record");
  }
  return Usage::decode(TRY(file.read(0, status.size)), file.path());
}

Result<void> leave_usage(const TierWriter& records, Usage usage, bool may_fold) {
  const File& directory = records.directory();
  AtomicFile unfinished = TRY(begin_usage(records));
  // By a clock that is behind the server's, what this job has just used would seem old.
  const Duration behind = TRY(unfinished.file().status()).modified - directory.file_system().now();
  for (auto& [id, time] : usage.last_use) time += behind > k_tolerated_skew ? behind : Duration{};

  auto names = may_fold ? TRY(directory.list()) : std::vector<std::string>{};
  std::erase_if(names, [](const auto& name) { return !is_ours(name, k_usage_suffix); });
  names.resize(std::min(names.size(), names.size() > k_records_in_a_burst ? k_most_records_read
                                                                          : k_records_folded));
  std::erase_if(names, [&](const std::string& name) {
    const auto earlier = read_usage_file(directory, name);
    if (earlier) usage.merge(*earlier);
    return !earlier && earlier.error().kind != ErrorKind::damaged;
  });
  TRY(write_usage(std::move(unfinished), random_name() + std::string(k_usage_suffix), usage));
  for (const auto& name : names) best_effort(directory.remove(name));
  return {};
}

Result<void> remove_usage_file(const Tier& tier, const std::string& path) {
  const auto own = usage_directory_of(tier, std::to_string(tier.trust().self));
  if (own && parent_of(path) == own->path()) return own->remove(path.substr(path.rfind('/') + 1));
  return fail(ErrorKind::read_only, path, "only its owner can remove it");
}

std::uint64_t usage_bytes(const Tier& tier) {
  const auto own = tier.user_directory(std::to_string(tier.trust().self));
  return (own ? measure_tree(*own, k_usage_directory).bytes : 0) + Usage{}.encode().size();
}

Result<Time> read_evicted_before(const Tier& tier) {
  return TRY(read_eviction_file(usage_directory_of(tier, std::to_string(tier.trust().self))))
      .evicted_before;
}

Result<void> write_evicted_before(const TierWriter& records, Time evicted_before) {
  Usage usage = TRY(read_eviction_file(records.directory().directory(".")));
  usage.evicted_before = std::max(usage.evicted_before, evicted_before);
  return write_usage(TRY(begin_usage(records)), k_eviction_file, usage);
}

UsageRecords read_usage_records(const Tier& tier, std::size_t other_users) {
  UsageRecords records;
  const std::string self = std::to_string(tier.trust().self);
  add_records(records, tier, self, k_unlimited);
  const auto unread = std::ranges::find_if(records.problems, &Error::is_unread);
  if (unread != records.problems.end()) records.own_unread = *unread;
  if (other_users == 0) return records;

  const auto users =
      tier.file_system().top().list(fmt::format("{}/{}", tier.path(), k_format_directory));
  if (!users && !is_absent(users.error()) && !records.own_unread) {
    records.problems.push_back(users.error());
  }
  const std::size_t most = other_users == k_unlimited ? k_unlimited : k_most_records_read;
  for (const auto& user : users.value_or(std::vector<std::string>{})) {
    if (user == self || user.find_first_not_of("0123456789") != std::string::npos) continue;
    if (other_users-- == 0) break;
    add_records(records, tier, user, most);
  }
  return records;
}

} // namespace jitstash
