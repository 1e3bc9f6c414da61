#include "cache/ledger.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

// Each record that is folded costs two metadata operations. Taking two for each one added makes
// their number fall; only a burst of jobs that ended together needs more.
constexpr std::size_t k_records_folded = 2;
constexpr std::size_t k_records_in_a_burst = 12;
constexpr std::size_t k_most_records_read = 256;
constexpr const char* k_horizon_file = "horizon";

Result<void> write_usage(const TierWriter& ledger, const std::string& name, const Usage& usage) {
  Draft draft = TRY(ledger.create(random_name() + std::string(k_draft_suffix)));
  TRY(draft.file().write(usage.encode()));
  return draft.commit(name);
}

Result<File> ledger_of(const Tier& tier, const std::string& user) {
  return TRY(tier.user_directory(user)).directory(k_ledger_directory);
}

/// Fails with `missing` if the directory or one of its records is not there.
Result<void> add_listed_records(Ledger& ledger, const Tier& tier, const std::string& user) {
  const File directory = TRY(ledger_of(tier, user));
  const uid_t self = tier.trust().self;
  if (user == std::to_string(self) && TRY(directory.status()).owner != self) return {};
  auto names = TRY(directory.list());
  std::erase_if(names, [](const auto& name) {
    return !is_ours(name, k_usage_suffix) && name != k_horizon_file;
  });
  names.resize(std::min(names.size(), k_most_records_read));
  Result<void> all_there;
  for (const auto& name : names) {
    const auto usage = read_usage_file(directory, name);
    if (usage) {
      ledger.usage.merge(*usage);
    } else if (usage.error().kind == ErrorKind::missing) {
      all_there = Failure(usage.error());
    } else {
      ledger.problems.push_back(usage.error());
    }
  }
  return all_there;
}

Result<void> add_records(Ledger& ledger, const Tier& tier, const std::string& user) {
  // One that vanishes was folded into one that the listing may lack.
  for (int attempt = 1;; ++attempt) {
    auto added = add_listed_records(ledger, tier, user);
    if (!failed_as(added, ErrorKind::missing) || attempt == 3) return added;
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
  auto names = may_fold ? TRY(directory.list()) : std::vector<std::string>{};
  std::erase_if(names, [](const auto& name) { return !is_ours(name, k_usage_suffix); });
  names.resize(std::min(names.size(), names.size() > k_records_in_a_burst ? k_most_records_read
                                                                          : k_records_folded));
  std::erase_if(names, [&](const std::string& name) {
    const auto earlier = read_usage_file(directory, name);
    if (earlier) usage.merge(*earlier);
    return !earlier && earlier.error().kind != ErrorKind::damaged;
  });
  TRY(write_usage(ledger, random_name() + std::string(k_usage_suffix), usage));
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

Time read_horizon(const Tier& tier) {
  const auto usage =
      ledger_of(tier, std::to_string(tier.trust().self)).and_then([](const File& own) {
        return read_usage_file(own, k_horizon_file);
      });
  return usage ? usage->horizon : Time{};
}

Result<void> write_horizon(const TierWriter& ledger, Time horizon) {
  Usage usage = read_usage_file(ledger.directory(), k_horizon_file).value_or(Usage{});
  usage.horizon = std::max(usage.horizon, horizon);
  return write_usage(ledger, k_horizon_file, usage);
}

Ledger read_ledger(const Tier& tier, std::size_t other_users) {
  Ledger ledger;
  const std::string self = std::to_string(tier.trust().self);
  if (const auto own = add_records(ledger, tier, self); failed_as(own, ErrorKind::system)) {
    ledger.problems.push_back(own.error());
  }
  const auto unread = std::ranges::find(ledger.problems, ErrorKind::system, &Error::kind);
  if (unread != ledger.problems.end()) ledger.own_unread = *unread;
  if (other_users == 0) return ledger;
  const auto users =
      tier.file_system().top().list(fmt::format("{}/{}", tier.path(), k_format_directory));
  for (const auto& user : users.value_or(std::vector<std::string>{})) {
    if (user == self) continue;
    if (other_users-- == 0) break;
    best_effort(add_records(ledger, tier, user));
  }
  return ledger;
}

} // namespace jitstash
