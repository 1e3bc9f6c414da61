#pragma once

#include "tier/rewrite.h"

namespace jitstash {

// Like Tier's, these calls may block for ever.

struct Promoted {
  std::size_t copied = 0;
  std::uint64_t bytes = 0;
  std::size_t already_there = 0;
  std::map<uid_t, std::size_t> packs_left_out;   ///< Those of other users, by owner.
  std::map<Owner, std::size_t> entries_left_out; ///< Those that may hold such a user's code.
  std::vector<Error> problems;
  std::optional<Error> unread; ///< The first of them that may hide entries which were to be copied.
};

/// Copies the sound entries of the caller, and of the `users` that the caller vouches for, into
/// the tier at `destination`, and compacts it. Jobs then write there only if they are told to,
/// unless something was unread.
Result<Promoted> promote(const Tier& from, const Tier& to, const std::set<uid_t>& users,
                         Progress& progress);

/// The same, into one file that is itself a tier. It fails, and writes none, if something is
/// unread.
Result<Promoted> export_tier(FileSystem& file_system, const Tier& from, const std::string& path,
                             const std::set<uid_t>& users, Progress& progress);

} // namespace jitstash
