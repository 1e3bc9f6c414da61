#include "api/client.h"
#include "os/machine.h"

#include <jitstash/cache.h>

namespace jitstash {
namespace {

/// Lets `receive` copy the value. If there is no memory for that, it is a miss, and the value is
/// freed to make room for computing it.
bool deliver(Client::Answer& answer, const std::function<void(std::string_view)>& receive) {
  if (!answer.value) return false;
  try {
    receive(*answer.value);
    return true;
  } catch (const std::bad_alloc&) {
    answer.lookup.reset();
    return false;
  }
}

// Programs that were built with the headers of 0.2.0 or older call these two in the library.
[[gnu::used]] constexpr auto k_exported_get = &Cache::get;
[[gnu::used]] constexpr auto k_exported_get_or_compute = &Cache::get_or_compute;

} // namespace

struct Cache::Impl {
  Client client;
};

Cache::Cache(std::string_view name) : m_impl(std::make_shared<const Impl>(Impl{Client(name)})) {}

void Cache::put(std::string_view key, std::string_view value, std::string_view label) const {
  m_impl->client.put(key, value, label);
}

bool Cache::contains(std::string_view key) const { return m_impl->client.contains(key); }

std::string_view cpu_key() { return cpu_identity(); }

void Cache::read(std::string_view key, const Receiver& receive) const {
  auto answer = m_impl->client.get(key);
  deliver(answer, receive);
}

void Cache::read_or_compute(std::string_view key, const Receiver& receive,
                            const std::function<std::string_view()>& compute,
                            std::string_view label) const {
  auto answer = m_impl->client.get_or_lock(key);
  if (!deliver(answer, receive)) m_impl->client.put(key, compute(), label, &answer);
}

} // namespace jitstash
