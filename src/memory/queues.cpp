#include "memory/queues.h"

#include <bit>
#include <new>

namespace jitstash::memory {
namespace {

constexpr std::uint64_t k_small_queue_divisor = 10;

std::uint32_t fingerprint(std::uint64_t hash) { return static_cast<std::uint32_t>(hash) | 1U; }

} // namespace

void Queues::add(Entry& entry) {
  Queue& queue = entry.in_main ? m_main : m_small;
  entry.links_in(m_scope) = {queue.newest, nullptr};
  (queue.newest != nullptr ? queue.newest->links_in(m_scope).newer : queue.oldest) = &entry;
  queue.newest = &entry;
  queue.bytes += entry.size;
  ++m_count;
}

void Queues::remove(Entry& entry) {
  Queue& queue = entry.in_main ? m_main : m_small;
  const auto [older, newer] = entry.links_in(m_scope);
  (older != nullptr ? older->links_in(m_scope).newer : queue.oldest) = newer;
  (newer != nullptr ? newer->links_in(m_scope).older : queue.newest) = older;
  queue.bytes -= entry.size;
  if (--m_count == 0 && m_ghosts.size() > 1024) m_ghosts = std::vector<std::uint32_t>();
}

Entry& Queues::candidate() const {
  const bool small_is_full =
      m_small.oldest != nullptr && m_small.bytes >= bytes() / k_small_queue_divisor;
  return *(small_is_full || m_main.oldest == nullptr ? m_small : m_main).oldest;
}

Entry* Queues::displaced_by(std::uint64_t size) const {
  return m_small.bytes >= bytes() / k_small_queue_divisor + size ? nullptr : m_main.oldest;
}

void Queues::add_ghost(std::uint64_t hash) {
  if (m_ghosts.size() < 2 * m_count || m_ghosts.size() / 8 > m_count) {
    try {
      m_ghosts = std::vector<std::uint32_t>(std::bit_ceil(2 * m_count));
    } catch (const std::bad_alloc&) {
      return;
    }
  }
  if (!m_ghosts.empty()) ghost_place(hash) = fingerprint(hash);
}

bool Queues::take_ghost(std::uint64_t hash) {
  if (m_ghosts.empty() || ghost_place(hash) != fingerprint(hash)) return false;
  ghost_place(hash) = 0;
  return true;
}

std::uint32_t& Queues::ghost_place(std::uint64_t hash) {
  return m_ghosts[(hash >> 32U) & (m_ghosts.size() - 1)];
}

} // namespace jitstash::memory
