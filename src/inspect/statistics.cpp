#include "inspect/statistics.h"

#include "config/catalog.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_costliest_shown = 10;

} // namespace

std::string framework_of(std::string_view namespace_name) {
  const auto key_version = namespace_name.rfind("-k");
  const auto is_digit_at = [&](std::size_t at) {
    return at < namespace_name.size() && namespace_name[at] >= '0' && namespace_name[at] <= '9';
  };
  if (key_version == std::string_view::npos || !is_digit_at(key_version + 2)) {
    return std::string(namespace_name);
  }
  // What follows the name may be a hash, and so begin with a letter.
  static const auto* const declared = new std::vector(catalog({}));
  std::string longest;
  for (const Declaration& one : *declared) {
    if (namespace_name.starts_with(one.name + '-') && one.name.size() > longest.size())
      longest = one.name;
  }
  if (!longest.empty()) return longest;
  std::size_t end = namespace_name.find('-');
  while (end < key_version && !is_digit_at(end + 1)) end = namespace_name.find('-', end + 1);
  return std::string(namespace_name.substr(0, end));
}

Statistics Statistics::of(const Usage& usage) {
  Statistics statistics;
  std::map<std::pair<std::string, std::string>, Miss> misses;
  for (const auto& [id, job] : usage.jobs) {
    Totals whole;
    for (const auto& [namespace_name, totals] : job.namespaces) {
      whole += totals;
      statistics.frameworks[framework_of(namespace_name)] += totals;
    }
    statistics.totals += whole;
    statistics.jobs.push_back({job.end, whole});
    for (const Event& compile : job.compiles) {
      const std::string label = compile.label.empty() ? compile.id.hex() : compile.label;
      const std::string framework = framework_of(compile.namespace_name);
      Miss& miss = misses[{framework, label}];
      miss = {framework, label, compile.detail, miss.jobs + 1,
              saturating_sum(miss.time, compile.time)};
    }
  }
  std::ranges::stable_sort(statistics.jobs, {}, &Job::end);
  for (auto& [name, miss] : misses) statistics.costliest.push_back(std::move(miss));
  std::ranges::stable_sort(statistics.costliest, std::greater(), &Miss::time);
  statistics.costliest.resize(std::min(misses.size(), k_costliest_shown));
  return statistics;
}

std::optional<double> hit_rate(const Totals& totals) {
  const std::uint64_t lookups = totals.hits + totals.compiles;
  if (lookups == 0) return std::nullopt;
  return static_cast<double>(totals.hits) / static_cast<double>(lookups);
}

} // namespace jitstash
