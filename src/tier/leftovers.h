#pragma once

#include "util/error.h"
#include "util/time.h"

#include <functional>
#include <span>

namespace jitstash {

/// Something of this user's in a tier that holds no entry, and that a dead writer may have left.
/// Only its age shows whether its writer is dead.
struct Leftover {
  enum class Kind : std::uint8_t { unfinished_file, empty_namespace };

  Kind kind; ///< A claim counts as an unfinished file.
  Time modified;
  std::function<Result<void>()> remove;
};

} // namespace jitstash
