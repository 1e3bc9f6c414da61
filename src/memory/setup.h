#pragma once

#include "memory/shared_claims.h"

#include <string_view>

namespace jitstash::memory {

/// Holds the settings that concern memory caches.
struct Limits {
  std::uint64_t bytes = 0;
  std::size_t handles = 0;

  /// Reads the variables and the settings file. A `memory_limit` that is not empty overrides them.
  /// Fails with `invalid` and a message for the user.
  static Result<Limits> load(std::string_view memory_limit = {});
  /// Like load(), but a wrong setting gives a warning and the defaults.
  static Limits load_or_default();
};

/// Joins the claim table of this process's worker group. If that fails, it warns and returns a
/// table that is shared with nobody.
SharedClaims join_worker_group(std::uint64_t limit);

} // namespace jitstash::memory
