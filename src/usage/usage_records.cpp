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
constexpr const char* k_horizon_file = "horizon";

Result<Draft> begin_usage(const TierWriter& ledger) {
  return ledger.create(random_name() + std::string(k_draft_suffix));
}

Result<void> write_usage(Draft draft, const std::string& name, const Usage& usage) {
  TRY(draft.file().write(usage.encode()));
  return draft.commit(name);
}

/// A tier that is a file has no records, and nor has a user whose directory is none.
bool is_absent(const Error& error) {
  return error.kind == ErrorKind::missing || error.kind == ErrorKind::not_directory;
}

Result<Usage> read_horizon_file(const Result<File>& directory) {
  auto usage =
      directory.and_then([](const File& own) { return read_usage_file(own, k_horizon_file); });
  return usage || (usage.error().is_unread() && !is_absent(usage.error())) ? usage : Usage{};
}

Result<File> ledger_of(const Tier& tier, const std::string& user) {
  return TRY(tier.user_directory(user)).directory(k_ledger_directory);
}

/// Fails with `stale` if a record has vanished: it was folded into one that the listing may lack.
Result<Ledger> read_listed_records(const Tier& tier, const std::string& user, std::size_t most) {
  Ledger ledger;
  const File directory = TRY(ledger_of(tier, user));
  const uid_t self = tier.trust().self;
  if (user == std::to_string(self) && TRY(directory.status()).owner != self) return ledger;
  auto names = TRY(directory.list());
  std::erase_if(names, [](const auto& name) {
    return !is_ours(name, k_usage_suffix) && name != k_horizon_file;
  });
  names.resize(std::min(names.size(), most));
  for (const auto& name : names) {
    const auto usage = read_usage_file(directory, name);
    if (failed_as(usage, ErrorKind::missing)) {
      return fail(ErrorKind::stale, directory.path(), "its records keep changing");
    }
    if (usage) {
      ledger.usage.merge(*usage);
    } else {
      ledger.problems.push_back(usage.error());
    }
  }
  return ledger;
}

void add_records(Ledger& ledger, const Tier& tier, const std::string& user, std::size_t most) {
  auto read = read_listed_records(tier, user, most);
  for (int attempt = 1; failed_as(read, ErrorKind::stale) && attempt < k_most_attempts; ++attempt) {
    read = read_listed_records(tier, user, most);
  }
  if (read) {
    ledger.usage.merge(read->usage);
    std::ranges::move(read->problems, std::back_inserter(ledger.problems));
  } else if (!is_absent(read.error())) {
    ledger.problems.push_back(read.error());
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

Result<void> leave_usage(const TierWriter& ledger, Usage usage, bool may_fold) {
  const File& directory = ledger.directory();
  Draft draft = TRY(begin_usage(ledger));
  // By a clock that is behind the server's, what this job has just used would seem old.
  const Duration behind = TRY(draft.file().status()).modified - directory.file_system().now();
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
  TRY(write_usage(std::move(draft), random_name() + std::string(k_usage_suffix), usage));
  for (const auto& name : names) best_effort(directory.remove(name));
  return {};
}

Result<void> remove_usage_file(const Tier& tier, const std::string& path) {
  const auto own = ledger_of(tier, std::to_string(tier.trust().self));
  if (own && parent_of(path) == own->path()) return own->remove(path.substr(path.rfind('/') + 1));
  return fail(ErrorKind::read_only, path, "only its owner can remove it");
}

std::uint64_t usage_bytes(const Tier& tier) {
  const auto own = tier.user_directory(std::to_string(tier.trust().self));
  return (own ? measure_tree(*own, k_ledger_directory).bytes : 0) + Usage{}.encode().size();
}

Result<Time> read_horizon(const Tier& tier) {
  return TRY(read_horizon_file(ledger_of(tier, std::to_string(tier.trust().self)))).horizon;
}

Result<void> write_horizon(const TierWriter& ledger, Time horizon) {
  Usage usage = TRY(read_horizon_file(ledger.directory().directory(".")));
  usage.horizon = std::max(usage.horizon, horizon);
  return write_usage(TRY(begin_usage(ledger)), k_horizon_file, usage);
}

Ledger read_ledger(const Tier& tier, std::size_t other_users) {
  Ledger ledger;
  const std::string self = std::to_string(tier.trust().self);
  add_records(ledger, tier, self, k_unlimited);
  const auto unread = std::ranges::find_if(ledger.problems, &Error::is_unread);
  if (unread != ledger.problems.end()) ledger.own_unread = *unread;
  if (other_users == 0) return ledger;

  const auto users =
      tier.file_system().top().list(fmt::format("{}/{}", tier.path(), k_format_directory));
  if (!users && !is_absent(users.error()) && !ledger.own_unread) {
    ledger.problems.push_back(users.error());
  }
  const std::size_t most = other_users == k_unlimited ? k_unlimited : k_most_records_read;
  for (const auto& user : users.value_or(std::vector<std::string>{})) {
    if (user == self || user.find_first_not_of("0123456789") != std::string::npos) continue;
    if (other_users-- == 0) break;
    add_records(ledger, tier, user, most);
  }
  return ledger;
}

} // namespace jitstash
