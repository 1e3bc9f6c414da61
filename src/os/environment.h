#pragma once

#include "util/error.h"

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace jitstash {

using Variables = std::map<std::string, std::string, std::less<>>;

/// Holds a copy of a process's variables and working directory.
struct Environment {
  Variables variables;
  std::string directory; ///< It is empty if the directory has been deleted.

  static Environment current();
  /// Returns current(), but if the program has cleared its variables, it adds those that the job
  /// gave it.
  static Environment of_job();
  /// Returns the variables that the process was started with. Any thread may call it.
  static Variables at_start();
  /// Makes the present variables the ones that of_job() goes back to.
  static void remember();

  /// Returns the variable's value, or "" if it is unset.
  [[nodiscard]] std::string get(std::string_view name) const;
  /// Returns the first value that is not empty.
  [[nodiscard]] std::string first_of(std::initializer_list<std::string_view> names) const;

  /// Replaces a leading ~ or ~user, $NAME, ${NAME} and $$. An unset variable is an error, since
  /// "$SCRATCH/cache" must not become "/cache".
  [[nodiscard]] Result<std::string> expand(std::string_view path) const;
};

} // namespace jitstash
