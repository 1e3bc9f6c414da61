#include "util/memory_use.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::array k_memory_fields{
    &MemoryUse::limit,     &MemoryUse::peak,      &MemoryUse::hits,     &MemoryUse::misses,
    &MemoryUse::evictions, &MemoryUse::too_large, &MemoryUse::is_shared};

void append_use(std::string& out, const MemoryUse& use) {
  for (const auto field : k_memory_fields) append_number(out, use.*field);
}

MemoryUse read_use(ByteReader& in) {
  MemoryUse use;
  for (const auto field : k_memory_fields) use.*field = in.number<std::uint64_t>();
  return use;
}

} // namespace

MemoryUse& MemoryUse::operator+=(const MemoryUse& other) {
  limit = std::max(limit, other.limit);
  peak = std::max(peak, other.peak);
  hits += other.hits;
  misses += other.misses;
  evictions += other.evictions;
  too_large += other.too_large;
  is_shared |= other.is_shared;
  return *this;
}

MemoryReport& MemoryReport::operator+=(const MemoryReport& other) {
  if (other.empty()) return *this;
  budget += other.budget;
  for (const auto& [name, use] : other.caches) caches[name] += use;
  return *this;
}

std::vector<std::string> MemoryReport::busiest_first() const {
  std::vector<std::string> names;
  names.reserve(caches.size());
  for (const auto& [name, use] : caches) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(), [this](const std::string& name) {
    return caches.at(name).hits + caches.at(name).misses;
  });
  return names;
}

void MemoryReport::encode(std::string& out) const {
  append_number(out, static_cast<std::uint32_t>(caches.size()));
  if (empty()) return;
  append_use(out, budget);
  for (const auto& [name, use] : caches) {
    append_text(out, name);
    append_use(out, use);
  }
}

MemoryReport MemoryReport::decode(ByteReader& in) {
  MemoryReport report;
  const auto count = in.number<std::uint32_t>();
  if (count > 0) report.budget = read_use(in);
  for (std::uint32_t i = 0; i < count && in.ok(); ++i) {
    const std::string name(in.text());
    report.caches[name] = read_use(in);
  }
  return in.ok() ? report : MemoryReport{};
}

} // namespace jitstash
