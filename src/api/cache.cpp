#include "api/handle.h"

#include <jitstash/cache.h>

namespace jitstash {

struct Cache::Impl {
  Handle handle;
};

Cache::Cache(std::string_view name) : m_impl(std::make_shared<const Impl>(Impl{Handle(name)})) {}

std::optional<std::string> Cache::get(std::string_view key) const {
  auto value = m_impl->handle.get(key);
  return value ? std::optional(std::move(*value).take()) : std::nullopt;
}

void Cache::put(std::string_view key, std::string_view value, std::string_view label) const {
  m_impl->handle.put(key, value, label, {});
}

std::string Cache::get_or_compute(std::string_view key, const std::function<std::string()>& compute,
                                  std::string_view label) const {
  Lookup lookup = m_impl->handle.get_or_take_turn(key);
  if (lookup.value) return std::move(*lookup.value).take();
  const auto start = std::chrono::steady_clock::now();
  std::string value = compute();
  m_impl->handle.offer(key, value, label, std::chrono::steady_clock::now() - start);
  return value;
}

} // namespace jitstash
