#pragma once

#include "usage/event.h"
#include "util/bytes.h"
#include "util/error.h"
#include "util/memory_use.h"

#include <map>
#include <set>
#include <vector>

namespace jitstash {

struct Totals {
  std::uint64_t hits = 0;
  std::uint64_t compiles = 0;
  std::uint64_t uncacheable = 0;
  std::uint64_t published = 0;
  Duration saved{};
  Duration compiling{};
  std::uint64_t unmarked = 0; ///< These compiles are not among `compiles`.
  Duration compiling_unmarked{};

  void add(const Event& event);
  Totals& operator+=(const Totals& other);
};

/// Hits have these sources, besides the paths of tiers.
constexpr const char* k_from_node = "(node)";
constexpr const char* k_from_node_only = "(node, never shared)";
constexpr const char* k_from_broadcast = "(broadcast)";

/// Returns whether the labels of the namespace's entries begin with a Python package.
inline bool has_packages(std::string_view namespace_name) {
  return namespace_name.starts_with("numba-");
}

/// Returns the Python package of an entry with this label, or "" if the label does not tell.
std::string_view package_in(std::string_view namespace_name, std::string_view label);

/// Says which job a record is of. The records of version 0.1 leave all of it empty.
struct JobIdentity {
  std::string program; ///< It never holds an argument.
  std::string host;
  std::string number; ///< The scheduler gives it.
  std::vector<std::string> tiers;
};

/// Holds what one node saw of one job step.
struct JobUsage {
  Time start;
  Time end;
  std::map<std::string, Totals> namespaces;
  std::vector<Event> compiles; ///< The costliest comes first. Of an old job only a few are kept.
  std::vector<std::string> problems;

  JobIdentity identity;
  std::map<std::string, Totals> packages; ///< It has only lookups whose package is known.
  std::map<std::string, Totals> sources;  ///< It has the hits, by the place that had the entry.
  MemoryReport memory;
  uid_t user = 0; ///< This is not stored: the record lies in that user's directory.

  [[nodiscard]] Totals totals() const;
  /// Returns whether the tier was on the job's path, or the record is too old to tell.
  [[nodiscard]] bool may_have_read(const std::string& tier) const;
};

/// Holds what jobs have used. Merging is a union, so records can be folded twice, or by two nodes
/// at once, and nothing is counted twice. docs/format.md has the encoding and the bounds.
struct Usage {
  std::map<Digest, JobUsage> jobs;
  std::map<std::uint64_t, Time> last_use; ///< Its keys are the low halves of the entries' ids.
  Time evicted_before;                    ///< Entries that were last used before it were evicted.

  void merge(const Usage& other);
  /// Sets the last use of the entries whose ids have these low halves.
  void note_use(std::vector<std::uint64_t> ids, Time time);
  /// Returns the jobs, with the one that ended last first.
  [[nodiscard]] std::vector<const std::pair<const Digest, JobUsage>*> latest_jobs() const;

  /// Encodes the newest jobs and uses, within the bounds.
  [[nodiscard]] std::string encode(std::size_t most_jobs = k_most_jobs) const;
  /// Fails with `damaged`. `origin` names the file.
  static Result<Usage> decode(std::string bytes, const std::string& origin);

  static constexpr std::size_t k_most_jobs = 1000;
  // These are the bounds for one job.
  static constexpr std::size_t k_most_names = 64; ///< Namespaces, packages and tiers have it.
  static constexpr std::size_t k_most_problems = 8;
  static constexpr std::size_t k_most_compiles = 2000;
  static constexpr std::size_t k_most_memory_caches = 32;
  /// No encoding is larger.
  static constexpr std::size_t k_largest = 32 * k_mib;
};

} // namespace jitstash
