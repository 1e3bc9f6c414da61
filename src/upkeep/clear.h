#pragma once

#include "usage/clearing.h"
#include "util/progress.h"

#include <map>
#include <set>

namespace jitstash {

struct ClearRequest {
  Selection selection;
  bool dry_run = false;
  WritePolicy policy{}; ///< It says how a missing tier is made, to hold the note for warm nodes.
  Duration claim_lifetime{};
};

struct ClearOutcome {
  struct Entry {
    std::string namespace_name;
    std::string label;
    std::uint64_t bytes = 0;
  };

  std::map<Digest, Entry> entries;
  std::set<std::string> frameworks; ///< The user has entries of these, selected or not.
  std::size_t packs_of_others = 0;
  std::vector<Error> problems;
};

/// Removes the caller's selected entries, and leaves the Clearing that tells warm nodes.
Result<ClearOutcome> clear_own(const Tier& tier, const ClearRequest& request, Progress& progress);

/// Deletes another user's packs of the selected framework. It writes no pack, since every reader
/// would trust one of root's. With no framework, it deletes that user's usage records too.
Result<ClearOutcome> clear_user(const Tier& tier, uid_t user, const ClearRequest& request,
                                Progress& progress);

} // namespace jitstash
