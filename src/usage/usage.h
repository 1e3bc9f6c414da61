#pragma once

#include "usage/event.h"
#include "util/bytes.h"
#include "util/error.h"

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

  void add(const Event& event);
  Totals& operator+=(const Totals& other);
};

/// Holds what one node saw of one job step.
struct JobUsage {
  Time start;
  Time end;
  std::map<std::string, Totals> namespaces;
  std::vector<Event> compiles; ///< The costliest comes first. Of an older job only a few are kept.
  std::vector<std::string> problems;
};

/// Holds what jobs have used. Merging is a union, so records can be folded twice, or by two nodes
/// at once, and nothing is counted twice. docs/format.md has the encoding and the bounds.
struct Usage {
  std::map<Digest, JobUsage> jobs;
  std::map<std::uint64_t, Time> last_use; ///< Its keys are the low halves of the entries' ids.
  Time evicted_before;                    ///< Entries that were last used before it were evicted.

  void merge(const Usage& other);
  /// Returns null if there is no job.
  [[nodiscard]] const JobUsage* last_job() const;

  /// Encodes the newest jobs and uses, within the bounds.
  [[nodiscard]] std::string encode(std::size_t most_jobs = k_most_jobs) const;
  /// Fails with `damaged`. `origin` names the file.
  static Result<Usage> decode(std::string bytes, const std::string& origin);

  static constexpr std::size_t k_most_jobs = 1000;
  /// No encoding is larger.
  static constexpr std::size_t k_largest = 32 * k_mib;
};

/// Makes the usage of one job from its events.
class UsageCollector {
public:
  void add(const Event& event);
  /// The result has no job if nothing was looked up.
  [[nodiscard]] Usage finish(Time start, Time end);

  /// Returns the entries that were hit, by namespace.
  [[nodiscard]] const std::map<std::string, std::set<Digest>>& hits() const { return m_hits; }

private:
  void keep_costliest();

  JobUsage m_job;
  std::map<std::string, std::set<Digest>> m_hits;
  std::vector<std::uint64_t> m_used;
};

} // namespace jitstash
