#pragma once

#include "tier/rewrite.h"

namespace jitstash {

// As with Tier, these calls may block for ever.

struct Promoted {
  std::size_t copied = 0;
  std::uint64_t bytes = 0;
  std::size_t already_there = 0;
  std::map<uid_t, std::size_t> packs_left_out; ///< It counts the packs of other users, by owner.
  /// It counts the entries that may hold such a user's code.
  std::map<Owner, std::size_t> entries_left_out;
  std::size_t private_modules = 0; ///< These were left out, since not all can read their sources.
  std::vector<Error> problems;
  /// This is the first problem that may hide entries which were to be copied.
  std::optional<Error> unread;
};

/// Copies the sound entries of the caller and of the `users` into the tier `to`, and compacts it.
/// Readers then run that code as the caller's. Unless something was unread, it marks the tier as
/// promoted.
Result<Promoted> promote(const Tier& from, const Tier& to, const std::set<uid_t>& users,
                         Progress& progress);

/// Copies the same entries into one file that is itself a tier. If something is unread, it fails
/// and writes no file.
Result<Promoted> export_tier(FileSystem& file_system, const Tier& from, const std::string& path,
                             const std::set<uid_t>& users, Progress& progress);

} // namespace jitstash
