#include "config/setting_values.h"

#include "os/accounts.h"
#include "os/files.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fmt/ranges.h>

namespace jitstash {
namespace {

constexpr std::string_view k_words_for_on = "1 on true yes";
constexpr std::string_view k_words_for_off = "0 off false no none";

bool is_among(std::string_view text, std::string_view words) {
  return std::ranges::count(split(words, ' '), lower_case(text)) > 0;
}

constexpr double k_longest_timeout = 86400;
constexpr double k_highest_count = 1e9;

Failure refuse(const Given& value, std::string_view problem) {
  return fail(ErrorKind::invalid, value.source, fmt::format("\"{}\" {}", value.text, problem));
}

/// Splits "Group: a" into "group" and "a".
std::pair<std::string, std::string> kind_and_name(std::string_view item) {
  const auto colon = std::min(item.find(':'), item.size());
  return {lower_case(trim(item.substr(0, colon))),
          std::string(trim(item.substr(std::min(colon + 1, item.size()))))};
}

/// A facility's path names $SCRATCH, which some of its users do not have. Any other unset variable
/// is taken for a typing error.
bool needs_missing_scratch(const std::string& path, const Environment* environment) {
  if (environment == nullptr || environment->expand(path)) return false;
  Environment with_scratch = *environment;
  with_scratch.variables["SCRATCH"] = "/";
  return with_scratch.expand(path).has_value();
}

} // namespace

Result<std::size_t> parse_choice(const Given& value, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, lower_case(value.text));
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  return refuse(value, fmt::format("is not a mode; use one of {}", fmt::join(choices, ", ")));
}

Result<bool> parse_switch(const Given& value) {
  if (is_among(value.text, k_words_for_on)) return true;
  if (is_among(value.text, k_words_for_off)) return false;
  return refuse(value, "is neither on nor off");
}

Result<std::string> parse_path(const Given& value) {
  if (value.environment == nullptr) return value.text;
  const auto expanded = value.environment->expand(value.text);
  if (!expanded) return fail(ErrorKind::invalid, value.source, expanded.error().message());
  return tidy_path(*expanded);
}

std::optional<std::string> log_word(std::string_view text) {
  if (is_among(text, "stderr /dev/stderr -") || is_among(text, k_words_for_on))
    return k_log_to_stderr;
  if (is_among(text, "stdout /dev/stdout")) return "stdout";
  if (is_among(text, k_words_for_off)) return "";
  return std::nullopt;
}

Result<std::string> parse_log(const Given& value) {
  const auto word = log_word(value.text);
  if (word == "stdout")
    return refuse(value, "is for the program's own output; write stderr, or name a file");
  return word ? *word : parse_path(value);
}

Result<std::vector<std::string>> parse_paths(const Given& value) {
  std::vector<std::string> paths;
  for (const auto& part : split(value.text, ':')) {
    if (needs_missing_scratch(part, value.environment)) continue;
    std::string path = TRY(parse_path({part, value.source, value.environment}));
    if (std::ranges::count(paths, path) == 0) paths.push_back(std::move(path));
  }
  return paths;
}

Result<std::vector<std::string>> parse_names(const Given& value) {
  return items_of(lower_case(value.text));
}

Result<Duration> parse_timeout(const Given& value) {
  const auto [seconds, unit] = Quantity::parse(value.text).value_or(Quantity{});
  const bool in_seconds = unit.empty() || unit == "s" || unit == "sec" || unit == "seconds";
  if (in_seconds && seconds > 0 && seconds <= k_longest_timeout) return from_seconds(seconds);
  return refuse(value,
                fmt::format("is not a number of seconds above 0 and up to {}; write 10 or 2.5",
                            k_longest_timeout));
}

Result<std::uint64_t> parse_size_limit(const Given& value) {
  const std::uint64_t bytes = TRY(parse_size(value.text, value.source));
  // To other tools 0 means no limit, and a bare 5 means gigabytes.
  if (bytes < 1024) return refuse(value, "bytes would keep nothing; write 5G, or unlimited");
  return bytes;
}

Result<MemoryLimit> parse_memory_limit(const Given& value) {
  const auto quantity = Quantity::parse(value.text);
  if (quantity && quantity->unit == "%" && quantity->number <= 100) {
    return MemoryLimit{std::nullopt, quantity->number / 100};
  }
  const auto bytes = parse_size(value.text, value.source);
  const bool is_fraction =
      quantity && quantity->unit.empty() && quantity->number > 0 && quantity->number < 1;
  if (bytes && !is_fraction) return MemoryLimit{*bytes};
  return refuse(value, "is neither a size nor a share of the memory; write 500M, 2 GiB or 25%");
}

Result<std::size_t> parse_count(const Given& value) {
  const auto [count, unit] = Quantity::parse(value.text).value_or(Quantity{});
  if (unit.empty() && count >= 1 && count <= k_highest_count && count == std::floor(count)) {
    return static_cast<std::size_t>(count);
  }
  return refuse(value, "is not a whole number above 0; write 2048");
}

Result<TierAccess> parse_access(const Given& value) {
  const auto [kind, name] = kind_and_name(value.text);
  if (kind == "private" && name.empty()) return TierAccess{};
  if (kind == "shared" && name.empty()) return TierAccess{TierAccess::Kind::shared};
  if (kind != "group" || name.empty()) return refuse(value, "is not private, shared or group:NAME");
  const gid_t group = TRY(parse_group(name, value.source));
  return TierAccess{TierAccess::Kind::group, group};
}

Result<WiderTrust> parse_trust(const Given& value) {
  WiderTrust trust;
  for (const auto& item : items_of(value.text)) {
    const auto [kind, name] = kind_and_name(item);
    if (kind == "everyone" && name.empty()) {
      trust.everyone = true;
    } else if (kind == "user" && !name.empty()) {
      trust.users.insert(TRY(parse_user(name, value.source)));
    } else if (kind == "group" && !name.empty()) {
      trust.groups.insert(TRY(parse_group(name, value.source)));
    } else if (const auto path = trusted_path_in(item)) {
      trust.tiers.insert(TRY(parse_path({*path, value.source, value.environment})));
    } else {
      return refuse({item, value.source}, "is not user:NAME, group:NAME, path:DIR or everyone");
    }
  }
  return trust;
}

std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items;
  for (const auto& part : split(list, ',')) {
    if (!trim(part).empty()) items.emplace_back(trim(part));
  }
  return items;
}

std::optional<std::string> trusted_path_in(std::string_view item) {
  const auto [kind, name] = kind_and_name(item);
  return kind == "path" && !name.empty() ? std::optional(name) : std::nullopt;
}

Result<uid_t> parse_user(const std::string& name, const std::string& source) {
  if (const auto user = find_user(name)) return *user;
  return refuse({name, source}, "is no user on this machine; check the name, or give the number");
}

Result<gid_t> parse_group(const std::string& name, const std::string& source) {
  if (const auto group = find_group(name)) return *group;
  return refuse({name, source}, "is no group on this machine; check the name, or give the number");
}

} // namespace jitstash
