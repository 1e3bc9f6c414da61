#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jitstash::fuzz {

/// A Target is one parser, with the code that goes on to use what it has read.
struct Target {
  std::string_view name;
  /// It returns whether the input was accepted. It aborts if a result breaks the parser's promises.
  bool (*run)(std::string_view input);
  /// It returns inputs that `run` accepts, made by the writers where there are any.
  std::vector<std::string> (*seeds)();
};

std::span<const Target> targets();

} // namespace jitstash::fuzz
