#pragma once

#include "util/bytes.h"

#include <map>
#include <vector>

namespace jitstash {

/// Holds the figures of one memory cache, or of the whole budget.
struct MemoryUse {
  std::uint64_t limit = 0; ///< It is k_no_limit for a cache that only the budget limits.
  std::uint64_t peak = 0;
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t evictions = 0;
  std::uint64_t too_large = 0; ///< So many entries did not fit even alone.
  std::uint64_t is_shared = 0; ///< It is 1 if the limit and the peak are those of all processes.

  static constexpr std::uint64_t k_no_limit = INT64_MAX;

  /// Adds the counts, and keeps the higher limit and peak.
  MemoryUse& operator+=(const MemoryUse& other);
  [[nodiscard]] bool was_used() const { return peak + hits + misses + too_large > 0; }
};

/// Holds the figures of a budget and its caches.
struct MemoryReport {
  MemoryUse budget; ///< Its counts are the sums of the caches'.
  std::map<std::string, MemoryUse> caches;

  static constexpr const char* k_other_caches = "(other caches)";

  MemoryReport& operator+=(const MemoryReport& other);
  [[nodiscard]] bool empty() const { return caches.empty(); }
  /// Returns the names of the caches, with the most often asked first.
  [[nodiscard]] std::vector<std::string> busiest_first() const;

  void encode(std::string& out) const;
  static MemoryReport decode(ByteReader& in);
};

} // namespace jitstash
