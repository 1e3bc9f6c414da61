#include "node/journal.h"

#include "os/process.h"
#include "util/quantity.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

namespace jitstash {
namespace {

constexpr std::string_view k_sampled_suffix = ".sampled";
constexpr Duration k_burst = std::chrono::milliseconds(5);
constexpr std::size_t k_most_entries_remembered = 500'000;
// A journal that lacks events gets this mode, since a change of mode needs no space.
constexpr mode_t k_incomplete = S_IRWXU;
constexpr std::size_t k_usual_event = 128;
constexpr std::size_t k_largest_reason = 4 * k_kib;

constexpr std::size_t k_most_compiles_in_memory = 10'000;

RunSummary& own_summary() REQUIRES(g_process_mutex) {
  // It is never destroyed, since other threads may use the cache during exit.
  static auto* const summary = new RunSummary;
  static pid_t process = this_process();
  if (const pid_t now = this_process(); std::exchange(process, now) != now) *summary = {};
  return *summary;
}

Digest presence_of(const std::string& journal) { return digest_of_parts({"journal", journal}); }

// Each event is its size, then its fields. A full disk can only cut off the end.
std::string encode_event(const Event& event) {
  std::string fields;
  fields.reserve(k_usual_event);
  append_number(fields, static_cast<std::uint8_t>(event.kind));
  append_flag(fields, event.stays_on_node);
  append_digest(fields, event.id);
  append_duration(fields, event.time);
  for (const auto* text : {&event.namespace_name, &event.label, &event.detail, &event.notes}) {
    append_text(fields, *text);
  }
  std::string bytes;
  append_text(bytes, fields);
  return bytes;
}

void decode_events(std::string_view bytes, const std::function<void(const Event&)>& visit) {
  for (ByteReader all(bytes); !all.rest().empty();) {
    ByteReader in(all.text());
    Event event;
    event.kind = static_cast<Event::Kind>(in.number<std::uint8_t>());
    event.stays_on_node = in.flag();
    event.id = in.digest();
    event.time = in.duration();
    for (auto* text : {&event.namespace_name, &event.label, &event.detail, &event.notes})
      *text = in.text();
    if (!in.ok() || !in.rest().empty()) return;
    visit(event);
  }
}

} // namespace

Journal::Journal(const NodeDirectory& directory, Locks& locks, const Run& run)
    : m_directory(&directory), m_locks(&locks), m_process(this_process()) {
  if (!run.inherited) return;
  for (const std::string& name : {run.id + std::string(k_sampled_suffix), run.id}) {
    if (!directory.root().status(node_path::journal(name))) continue;
    m_name = name;
    m_has_joined = true;
    break;
  }
}

bool Journal::is_sampled() const { return m_name.ends_with(k_sampled_suffix); }

void Journal::start(const Run& run, Precision precision) {
  m_has_joined = false;
  best_effort(m_directory->make_directories(node_path::k_journals));
  for (const bool joinable : {!run.inherited, false}) {
    m_name = joinable ? run.id : Run::begin(run.start).id;
    if (precision == Precision::sampled) m_name += k_sampled_suffix;
    m_locks->enter(presence_of(m_name));
    if (!m_directory->root().create(node_path::journal(m_name), 0600)) continue;
    if (is_sampled()) return;
    auto file = m_directory->root().open_to_read(node_path::journal(m_name));
    if (file) m_started = std::move(*file);
    return;
  }
  if (is_sampled()) return m_name.clear();
  const MutexLock lock(g_process_mutex);
  m_late.emplace(); // The report gets this process's own events at least.
}

Result<File> Journal::open_to_append() const {
  const std::string name = node_path::journal(m_name);
  auto file = m_directory->root().open(name, O_WRONLY | O_APPEND);
  if (!failed_as(file, ErrorKind::missing)) return file;
  TRY(m_directory->make_directories(node_path::k_journals));
  best_effort(m_directory->root().create(name, 0600));
  return m_directory->root().open(name, O_WRONLY | O_APPEND);
}

void Journal::restore() const {
  if (is_recording()) best_effort(open_to_append());
}

std::vector<Event> Journal::read_back() const {
  std::vector<Event> events;
  const auto add_from = [&](const File& file) -> Result<FileStatus> {
    const FileStatus status = TRY(file.status());
    decode_events(TRY(file.read(0, status.size)), [&](const Event& one) { events.push_back(one); });
    return status;
  };
  const auto present = m_directory->root().open_to_read(node_path::journal(m_name));
  const auto status = present.and_then(add_from);
  const auto first = m_started ? m_started->status().value_or(FileStatus{}) : FileStatus{};
  const bool was_deleted = m_started && (!status || status->identity != first.identity);
  if (was_deleted) best_effort(add_from(*m_started));
  if (!status || was_deleted || (status->mode & S_IRWXU) == k_incomplete) {
    events.push_back(
        Event::problem(fmt::format("{} was full or deleted, so this run's counts may be too low.",
                                   m_directory->root().path()),
                       true));
  }
  return events;
}

std::vector<Event> Journal::close() {
  flush();
  auto events = is_recording() && !is_sampled() ? read_back() : std::vector<Event>{};
  m_locks->leave(presence_of(m_name));
  const MutexLock lock(g_process_mutex);
  if (m_late) std::ranges::move(*m_late, std::back_inserter(events));
  m_late.emplace();
  return events;
}

std::vector<Event> Journal::take_late() {
  const MutexLock lock(g_process_mutex);
  return m_late ? std::exchange(*m_late, {}) : std::vector<Event>{};
}

Time Journal::collect(Time start, const std::function<void(const Event&)>& visit) const {
  for (const auto& name : m_directory->list(node_path::k_journals)) {
    // Just after the node directory was deleted, a launcher that is alive holds no lock.
    if ((m_has_joined && name == m_name) || m_locks->others_present(presence_of(name))) continue;
    const std::string bytes = m_directory->read(node_path::journal(name)).value_or("");
    // If two processes collect at once, only the one that removes the file counts it.
    if (!m_directory->root().remove(node_path::journal(name)) || bytes.empty()) continue;
    start = std::min(start, from_nanoseconds(leading_number<std::int64_t>(name)));
    decode_events(bytes, visit);
  }
  return start;
}

void Journal::append(std::string_view lines, bool may_wait) {
  std::string due;
  {
    const MutexLock lock(g_process_mutex);
    // A forked child leaves the earlier events to its parent, and may end with no exit handler.
    if (m_process != this_process()) {
      due = lines;
    } else {
      m_unwritten += lines;
      if (may_wait && !has_passed(m_burst_end)) return;
      m_burst_end = deadline_in(k_burst);
      due.swap(m_unwritten);
    }
  }
  if (due.empty()) return;
  // One write to a local file opened with O_APPEND is never mixed with another process's.
  if (const auto file = open_to_append(); file && !file->write(due)) {
    best_effort(file->set_mode(k_incomplete));
  }
}

void Journal::flush() {
  std::vector<Event> sums;
  if (const MutexLock lock(g_process_mutex); is_recording()) sums = imports().take();
  for (const Event& sum : sums) record(sum);
  append({}, false);
}

ImportEvents& Journal::imports() {
  // A forked child leaves the sums so far to its parent.
  if (const pid_t now = this_process(); std::exchange(m_process_of_imports, now) != now) {
    m_imports = {};
  }
  return m_imports;
}

void Journal::add(const Event& event) {
  if (!is_recording()) return;
  const bool is_lookup = event.kind == Event::Kind::hit || event.kind == Event::Kind::compile;
  if (!is_lookup || !holds_imports(event.namespace_name)) return record(event);
  std::vector<Event> due;
  {
    const MutexLock lock(g_process_mutex);
    due = imports().add(event);
  }
  for (const Event& one : due) record(one);
}

void Journal::record(const Event& event) {
  {
    const MutexLock lock(g_process_mutex);
    own_summary().add(event, k_most_compiles_in_memory);
    if (m_late) return m_late->push_back(event);
  }
  std::string bytes = encode_event(event);
  if (!m_has_named_program && !m_has_named_program.exchange(true)) {
    bytes += encode_event({Event::Kind::program,
                           {},
                           name_of_this_program(m_directory->root().file_system()),
                           {},
                           {}});
  }
  append(bytes, event.kind == Event::Kind::hit && is_sampled());
}

std::string Journal::memory_directory() const {
  return node_path::within(node_path::k_runs, m_name + ".memory");
}

RunSummary Journal::summary_of_process() {
  const MutexLock lock(g_process_mutex);
  return own_summary();
}

bool Journal::first_use(const Digest& id) {
  const MutexLock lock(g_process_mutex);
  if (m_used.size() >= k_most_entries_remembered) m_used = {};
  return m_used.insert(id);
}

void Journal::add_hit(const Digest& id, const std::string& namespace_name, Duration saved,
                      std::string_view package, std::string_view source) {
  if (!is_recording() || !first_use(id)) return;
  add({Event::Kind::hit, namespace_name, std::string(package), saved, {}, id, std::string(source)});
}

void Journal::add_compile(const EntryInfo& info, std::string_view why_not_stored,
                          bool stays_on_node) {
  if (!is_recording()) return;
  const Digest id = entry_id(info.namespace_name, info.key);
  first_use(id);
  add({Event::Kind::compile, std::string(info.namespace_name),
       std::string(info.label.substr(0, k_longest_label)), info.compile_time,
       std::string(why_not_stored.substr(0, k_largest_reason)), id,
       std::string(info.notes.substr(0, k_longest_notes)), stays_on_node});
}

} // namespace jitstash
