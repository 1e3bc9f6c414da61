#pragma once

#include "util/hash.h"
#include "util/time.h"

#include <cstdint>
#include <string>

namespace jitstash {

/// An Event is one thing that happened in a run.
struct Event {
  enum class Kind : std::uint8_t {
    hit, ///< `notes` names the place that had the entry, and `label` is cut to its package.
    compile,
    publish,
    problem,
    unmarked, ///< The program did not ask to cache this compile, and `--cache all` would.
    program,  ///< `label` names a program of the run.
    memory,   ///< `notes` is an encoded MemoryReport.
    /// These two add their `time`, but no count. `detail` holds the ids; see ImportEvents.
    more_hits,
    more_compiles,
  };

  Kind kind = Kind::hit;
  std::string namespace_name;
  std::string label;
  Duration time{};    ///< The compile took this long, now or when the entry was made.
  std::string detail; ///< It says why a compile is uncacheable, or what the problem is.
  Digest id{};
  std::string notes{};
  bool stays_on_node = false;

  static Event problem(std::string message, bool hides_compiles) {
    return {Kind::problem, {}, hides_compiles ? "hides compiles" : "", {}, std::move(message)};
  }

  /// Returns whether there may have been compiles that have no event.
  [[nodiscard]] bool hides_compiles() const { return kind == Kind::problem && !label.empty(); }
  /// Returns whether a warm tier would have spared this compile.
  [[nodiscard]] bool is_miss() const {
    return kind == Kind::compile && detail.empty() && !stays_on_node;
  }
};

} // namespace jitstash
