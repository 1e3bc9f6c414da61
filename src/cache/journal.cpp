#include "cache/journal.h"

#include "base/quantity.h"
#include "base/text.h"
#include "base/threads.h"

#include <fcntl.h>
#include <fmt/format.h>

namespace jitstash {
namespace {

// A line holds the fields of an Event, separated by spaces. The dot keeps an empty text a field.
constexpr std::size_t k_fields = 5;
std::string encode(std::string_view text) { return '.' + to_file_name(text); }
std::string decode(std::string_view field) { return from_file_name(field.substr(1)); }

} // namespace

Journal::Journal(const NodeDirectory& directory, const Run& run)
    : m_directory(&directory), m_path(node_path::journal(run.id)),
      m_recording(run.inherited && directory.root().status(m_path).has_value()) {}

void Journal::start(const std::string& name) {
  m_path = node_path::journal(name);
  m_recording = m_directory->write(m_path, "").has_value();
}

std::vector<Event> Journal::finish() const {
  std::vector<Event> events;
  if (!m_recording) return events;
  for (const auto& line : split(m_directory->read(m_path).value_or(""), '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() != k_fields) continue;
    events.push_back({static_cast<Event::Kind>(leading_number<int>(fields[0])), decode(fields[1]),
                      decode(fields[2]), Duration(leading_number<std::int64_t>(fields[3])),
                      decode(fields[4])});
  }
  best_effort(m_directory->root().remove(m_path));
  return events;
}

void Journal::add(const Event& event) const {
  if (!m_recording) return;
  // One write to a local file opened with O_APPEND is never mixed with another process's.
  if (const auto file = m_directory->root().open(m_path, O_WRONLY | O_APPEND)) {
    best_effort(file->write(fmt::format("{} {} {} {} {}\n", static_cast<int>(event.kind),
                                        encode(event.space), encode(event.label),
                                        event.time.count(), encode(event.detail))));
  }
}

bool Journal::first_use(const Digest& id) {
  const auto lock = lock_process_state();
  return m_used.insert(id).second;
}

void Journal::add_hit(const Record& record) {
  if (!m_recording || !first_use(record.id())) return;
  const EntryInfo info = record.info();
  add({Event::Kind::hit, std::string(info.space), std::string(info.label), info.compile_time, {}});
}

void Journal::add_compile(const EntryInfo& info, std::string_view why_not_stored) {
  if (!m_recording) return;
  first_use(entry_id(info.space, info.key));
  add({Event::Kind::compile, std::string(info.space),
       std::string(info.label.substr(0, k_longest_label)), info.compile_time,
       std::string(why_not_stored)});
}

} // namespace jitstash
