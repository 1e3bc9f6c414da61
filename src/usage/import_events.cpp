#include "usage/import_events.h"

#include "util/bytes.h"

namespace jitstash {
namespace {

// A process that is killed loses at most so many.
constexpr std::size_t k_most_ids_held_back = 128;

} // namespace

std::vector<Event> ImportEvents::add(const Event& event) {
  const bool is_hit = event.kind == Event::Kind::hit;
  const std::string place = is_hit ? event.notes : "";
  const auto [found, is_first] = m_sums.try_emplace({event.kind, event.namespace_name, place});
  Event& sum = found->second;
  if (is_first) {
    sum.kind = is_hit ? Event::Kind::more_hits : Event::Kind::more_compiles;
    sum.namespace_name = event.namespace_name;
    sum.notes = place;
    return {event};
  }
  sum.time = saturating_sum(sum.time, std::max(event.time, {}));
  append_digest(sum.detail, event.id);
  return sum.detail.size() < k_most_ids_held_back * sizeof(Digest) ? std::vector<Event>{} : take();
}

std::vector<Event> ImportEvents::take() {
  std::vector<Event> events;
  for (auto& [key, sum] : m_sums) {
    if (sum.detail.empty()) continue;
    events.push_back(sum);
    sum.time = {};
    sum.detail.clear();
  }
  return events;
}

std::vector<Digest> ids_in(const Event& sum) {
  std::vector<Digest> ids;
  for (ByteReader in(sum.detail); in.rest().size() >= sizeof(Digest);) ids.push_back(in.digest());
  return ids;
}

} // namespace jitstash
