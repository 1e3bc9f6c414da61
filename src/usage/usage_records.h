#pragma once

#include "tier/tier_writer.h"
#include "usage/usage.h"

namespace jitstash {

// The usage records of a tier. They lie in a directory of each user's that readers of packs skip.
// Like Tier's, these calls may block for ever.

constexpr const char* k_usage_directory = ".usage";
constexpr std::string_view k_usage_suffix = ".usage";

/// Adds a record to the `records`, and folds a few earlier ones into it if `may_fold`.
Result<void> leave_usage(const TierWriter& records, Usage usage, bool may_fold);

/// Entries that were last used before this time were evicted, and are not to be published again.
Result<Time> read_evicted_before(const Tier& tier);
Result<void> write_evicted_before(const TierWriter& records, Time evicted_before);

Result<Usage> read_usage_file(const File& directory, const std::string& name);
/// Only one of this user's.
Result<void> remove_usage_file(const Tier& tier, const std::string& path);

/// What this user's records take, and the horizon if there is to be one.
std::uint64_t usage_bytes(const Tier& tier);

struct UsageRecords {
  Usage usage;
  std::vector<Error> problems;
  std::optional<Error> own_unread{}; ///< The first problem that hid some of this user's records.
};

/// This user's records, and those of at most `other_users`. Others' records can only keep an
/// entry from being evicted, or change the statistics. With k_unlimited, every record is either
/// read or among the problems.
UsageRecords read_usage_records(const Tier& tier, std::size_t other_users);

} // namespace jitstash
