#pragma once

#include "memory/shared_claims.h"

#include <string_view>

namespace jitstash::memory {

/// The settings that concern memory caches.
struct Limits {
  std::uint64_t bytes = 0;
  std::size_t handles = 0;

  /// From the variables and the settings file. A `memory_limit` that is not empty overrides them.
  /// Fails with `invalid` and a message for the user.
  static Result<Limits> load(std::string_view memory_limit = {});
  /// The same, but a wrong setting gives a warning and the defaults.
  static Limits load_or_default();
};

/// This process's worker group's claim table. If that cannot be had, it warns and gives one of its
/// own.
SharedClaims join_worker_group(std::uint64_t limit);

} // namespace jitstash::memory
