#include "util/quantity.h"

#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace jitstash {
namespace {

constexpr double k_largest_size = 1e18;
constexpr double k_longest_age = 100 * 365.0 * 86400;

std::optional<double> bytes_per(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const auto power = std::string_view("kmgtp").find(unit.front());
  const auto rest = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (rest != "b" && !rest.empty() && rest != "i" && rest != "ib") return std::nullopt;
  return std::pow(rest == "b" ? 1000 : 1024, power + 1);
}

std::optional<double> seconds_per(const std::string& unit) {
  // "m" is left out: it could mean minutes or months, and the wrong one empties a tier.
  constexpr std::array<std::pair<std::string_view, double>, 5> k_units{{
      {"s sec second seconds", 1},
      {"min minute minutes", 60},
      {"h hour hours", 3600},
      {"d day days", 86400},
      {"w week weeks", 7 * 86400},
  }};
  for (const auto& [names, seconds] : k_units) {
    if (std::ranges::count(split(names, ' '), unit) > 0) return seconds;
  }
  return std::nullopt;
}

} // namespace

std::optional<Quantity> Quantity::parse(std::string_view text) {
  text = trim(text);
  Quantity quantity;
  const char* begin = std::to_address(text.begin());
  const char* end = begin + text.size();
  const auto parsed = std::from_chars(begin, end, quantity.number);
  if (parsed.ec != std::errc() || !std::isfinite(quantity.number) || quantity.number < 0) {
    return std::nullopt;
  }
  quantity.unit = lower_case(trim(std::string_view(parsed.ptr, end)));
  return quantity;
}

Result<std::uint64_t> parse_size(std::string_view text, const std::string& source) {
  if (lower_case(trim(text)) == "unlimited") return k_unlimited;
  const auto quantity = Quantity::parse(text);
  const auto factor = quantity ? bytes_per(quantity->unit) : std::nullopt;
  if (factor && quantity->number * *factor <= k_largest_size) {
    return static_cast<std::uint64_t>(quantity->number * *factor);
  }
  return fail(ErrorKind::invalid, source,
              fmt::format("\"{}\" is not a size; write 500M, 2 GiB, 1.5GB or unlimited", text));
}

Result<Duration> parse_age(std::string_view text, const std::string& source) {
  const auto quantity = Quantity::parse(text);
  const auto factor = quantity ? seconds_per(quantity->unit) : std::nullopt;
  if (factor && quantity->number * *factor <= k_longest_age) {
    return from_seconds(quantity->number * *factor);
  }
  return fail(ErrorKind::invalid, source,
              fmt::format("\"{}\" is not an age; write 90s, 45min, 12h, 30d or 2w", text));
}

std::string human_size(std::uint64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (size < 1024) return fmt::format("{:.{}f} {}", size, bytes < 1024 ? 0 : 1, unit);
    size /= 1024;
  }
  return fmt::format("{:.1f} TiB", size);
}

std::string human_time(Duration time) {
  const double seconds = to_seconds(time);
  if (seconds < 100) return fmt::format("{:.2f} s", seconds);
  if (seconds < 6000) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

} // namespace jitstash
