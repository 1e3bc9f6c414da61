#include "api/client.h"

#include <jitstash/cache.h>

namespace jitstash {
namespace {

/// Copies the value. If there is no memory for that, it is a miss, and the value is freed to make
/// room for computing it.
std::optional<std::string> copy_of(Client::Answer& answer) {
  try {
    return std::optional<std::string>(answer.value);
  } catch (const std::bad_alloc&) {
    answer.lookup.reset();
    return std::nullopt;
  }
}

} // namespace

struct Cache::Impl {
  Client client;
};

Cache::Cache(std::string_view name) : m_impl(std::make_shared<const Impl>(Impl{Client(name)})) {}

std::optional<std::string> Cache::get(std::string_view key) const {
  auto answer = m_impl->client.get(key);
  return copy_of(answer);
}

void Cache::put(std::string_view key, std::string_view value, std::string_view label) const {
  m_impl->client.put(key, value, label);
}

std::string Cache::get_or_compute(std::string_view key, const std::function<std::string()>& compute,
                                  std::string_view label) const {
  auto answer = m_impl->client.get_or_lock(key);
  if (auto found = copy_of(answer)) return std::move(*found);
  std::string value = compute();
  m_impl->client.put(key, value, label, &answer);
  return value;
}

} // namespace jitstash
