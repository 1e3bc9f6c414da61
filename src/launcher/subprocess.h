#pragma once

#include "os/environment.h"
#include "util/time.h"

#include <vector>

namespace jitstash {

/// Holds the null-terminated array that exec takes. Each variable becomes "NAME=value".
class ExecArray {
public:
  explicit ExecArray(std::vector<std::string> words);
  explicit ExecArray(const Variables& variables);
  ExecArray(ExecArray&&) = delete;

  [[nodiscard]] char* const* data() const { return m_pointers.data(); }

private:
  std::vector<std::string> m_words;
  std::vector<char*> m_pointers;
};

/// Runs a helper program with no input, and returns the start of what it printed on stdout and
/// stderr. If the program fails, its first line is the error's cause. It is killed at the deadline.
Result<std::string> run_helper(const std::vector<std::string>& words, const Variables& variables,
                               Deadline deadline);

} // namespace jitstash
