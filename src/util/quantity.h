#pragma once

#include "util/error.h"
#include "util/time.h"

#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace jitstash {

constexpr std::uint64_t k_unlimited = std::numeric_limits<std::uint64_t>::max();

/// Returns the number that `text` starts with, or 0.
template <class T> T leading_number(std::string_view text) {
  T value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

/// Holds a number that is not negative, and the word after it in lower case.
struct Quantity {
  double number = 0;
  std::string unit;

  static std::optional<Quantity> parse(std::string_view text);
};

// The parsers fail with `invalid`. `source` names the flag, variable or line in the message.

/// Parses text such as "500M", "2 GiB", "1.5gb" or "unlimited". As in GNU's tools, only kB, MB, GB,
/// TB are decimal.
Result<std::uint64_t> parse_size(std::string_view text, const std::string& source);
/// Parses text such as "90s", "12h" or "30 days".
Result<Duration> parse_age(std::string_view text, const std::string& source);

/// Returns text such as "1.5 MiB".
std::string human_size(std::uint64_t bytes);
/// Returns text such as "0.25 s", "12.0 min" or "3.5 h".
std::string human_time(Duration time);

} // namespace jitstash
