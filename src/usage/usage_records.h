#pragma once

#include "tier/tier.h"
#include "usage/usage.h"

namespace jitstash {

// These functions keep Usage in a tier. As with Tier, any of them may block for ever.

constexpr std::string_view k_usage_suffix = ".usage";

/// Adds a record. If `may_fold`, it takes in a few earlier ones, so that their number stays low.
Result<void> leave_usage(const UsageStore& store, Usage usage, bool may_fold);

/// Returns a time such that this user's entries which were last used before it have been evicted.
/// They are not to be published again.
Result<Time> read_evicted_before(const Tier& tier);
/// Moves that time forward, and never back.
Result<void> write_evicted_before(const UsageStore& store, Time evicted_before);

/// Removes the record that an error has named. Fails unless it is one of this user's.
Result<void> remove_usage_record(const Tier& tier, const std::string& path);

/// Returns the bytes of this user's records, with those that write_evicted_before() may add.
std::uint64_t usage_bytes(const Tier& tier);

/// Holds a tier's usage records, merged.
struct UsageRecords {
  Usage usage;
  std::vector<Error> problems;
  std::optional<Error>
      own_unread{}; ///< This is the first problem that hid a record of this user's.
};

/// Reads this user's records, and those of at most `other_users`. Others' records can only keep an
/// entry from being evicted, or change the statistics. With k_unlimited, every record is either
/// read or among the problems.
UsageRecords read_usage_records(const Tier& tier, std::size_t other_users);

} // namespace jitstash
