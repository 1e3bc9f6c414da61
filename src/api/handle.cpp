#include "api/handle.h"

#include <fmt/format.h>

#include <stdexcept>

namespace jitstash {
namespace {

void check_size(std::string_view what, std::string_view bytes, std::size_t limit,
                std::string_view fix) {
  if (bytes.size() <= limit) return;
  throw std::invalid_argument(
      fmt::format("the {} has {} bytes, and the limit is {}; {}", what, bytes.size(), limit, fix));
}

void check_name(std::string_view name) {
  if (name.empty()) throw std::invalid_argument("the cache's name is empty; name your library");
  check_size("cache's name", name, k_longest_name, "choose a shorter one");
}

void check_key(std::string_view key) {
  check_size("key", key, k_longest_key, "use a SHA-256 digest of it");
}

} // namespace

Session& current_session() {
  const auto session = Session::current();
  if (!session) throw std::invalid_argument(session.error().message());
  return **session;
}

Handle::Handle(std::string_view name) {
  check_name(name);
  const auto session = Session::current();
  if (!session) {
    warn_of_wrong_setting(session.error(), "Nothing is cached");
    return;
  }
  m_session = *session;
  m_cache = m_session->cache(name);
}

std::optional<Value> Handle::get(std::string_view key) const {
  check_key(key);
  return m_cache != nullptr ? m_cache->get(key) : std::nullopt;
}

std::optional<StoredValue> Handle::get_stored(std::string_view key) const {
  check_key(key);
  return m_cache != nullptr ? m_cache->get_stored(key) : std::nullopt;
}

bool Handle::is_agreed() const {
  return m_cache != nullptr && m_session->node()->broadcast().get_agreed() != nullptr;
}

std::optional<Value> Handle::get_agreed(std::string_view key) const {
  check_key(key);
  return m_cache != nullptr ? m_cache->get_agreed(key) : std::nullopt;
}

Lookup Handle::get_or_lock(std::string_view key, const std::function<bool()>& interrupted,
                           Counting counting) const {
  check_key(key);
  return m_cache != nullptr ? m_cache->get_or_lock(key, interrupted, counting) : Lookup{};
}

bool Handle::contains(std::string_view key) const {
  check_key(key);
  return m_cache != nullptr && m_cache->contains(key);
}

void Handle::count_hit(std::string_view key) const {
  if (m_cache != nullptr) m_cache->count_hit(key);
}

void Handle::note_unmarked(std::string_view label, Duration compile_time) const {
  if (m_cache != nullptr) m_cache->note_unmarked(label, compile_time);
}

void Handle::put(const NewEntry& entry, Reach reach, IfTooLarge if_too_large) const {
  if (if_too_large == IfTooLarge::raise) {
    check_size("value", entry.value, k_largest_value, "store it in parts");
  }
  check_key(entry.key);
  if (entry.value.size() > k_largest_value) {
    return decline(entry.key, "the value is over the limit of 1 GiB", entry.label,
                   entry.compile_time);
  }
  if (m_cache == nullptr) return;
  m_cache->put(entry, reach);
  m_session->note_put();
}

void Handle::decline(std::string_view key, std::string_view reason, std::string_view label,
                     Duration compile_time) const {
  if (m_cache != nullptr) m_cache->decline(key, reason, label, compile_time);
}

} // namespace jitstash
