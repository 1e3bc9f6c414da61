#pragma once

#include "util/error.h"
#include "util/time.h"

#include <functional>
#include <limits>
#include <span>

namespace jitstash {

/// A Leftover is something of this user's in a tier that holds no entry, and that a dead writer may
/// have left. Only its age shows whether its writer is dead.
struct Leftover {
  enum class Kind : std::uint8_t { unfinished_file, empty_namespace };

  Kind kind; ///< A claim counts as an unfinished file.
  Time modified;
  std::function<Result<void>()> remove;
};

/// Says which leftovers to remove.
struct Sweep {
  Time now;                     ///< It must not be ahead of the server's clock.
  Duration unfinished_lifetime; ///< An unfinished file of this age belongs to a dead writer.
  std::size_t most_files = std::numeric_limits<std::size_t>::max();
  bool dry_run = false;
};

/// Removes the leftovers that are old enough. Returns how many files it removed, or would remove.
std::size_t remove_old(std::span<const Leftover> leftovers, const Sweep& sweep);

} // namespace jitstash
