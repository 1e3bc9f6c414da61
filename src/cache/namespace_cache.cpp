#include "cache/namespace_cache.h"

#include "os/machine.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace jitstash {
namespace {

// Dead and stopped holders are noticed at once; this bounds the wait for one that is stuck.
constexpr int k_timeouts_to_wait_for_compile = 60;
constexpr Duration k_shortest_wait_for_compile = std::chrono::minutes(1);
// Python decompresses such a value while its other threads wait, which takes up to 0.1 ms.
constexpr std::size_t k_small_value = 64 * k_kib;
constexpr int k_most_rounds = 12;
constexpr std::size_t k_most_uncounted = 4096;

std::string declined_flag(const Digest& id) { return "declined " + id.hex(); }

} // namespace

NamespaceCache::NamespaceCache(Node& node, std::string namespace_name)
    : m_node(&node), m_namespace(std::move(namespace_name)), m_mirror(node, m_namespace),
      m_compiled(node.shared_directory(), node_path::compiled(to_file_name(m_namespace))),
      m_restricted(node.shared_directory(), node_path::restricted(to_file_name(m_namespace))),
      m_kept(node.shared_directory(), node_path::kept(to_file_name(m_namespace))),
      m_fetched(node.shared_directory(), node_path::fetched(to_file_name(m_namespace))) {}

std::optional<Value> NamespaceCache::get(std::string_view key) {
  return log_if_missing(use(find(key)), key);
}

std::optional<StoredValue> NamespaceCache::get_stored(std::string_view key) {
  Search search{key, entry_id(m_namespace, key), deadline_in(m_node->settings().timeout), {}};
  search.compressed_below = k_small_value;
  auto found = find(search);
  const auto decompressed_size = found ? found->value.decompressed_size : std::nullopt;
  auto stored = log_if_missing(use(std::move(found)), key);
  return stored ? std::optional(StoredValue{std::move(*stored), decompressed_size}) : std::nullopt;
}

bool NamespaceCache::contains(std::string_view key) {
  const bool found = find(key).has_value();
  if (m_node->log().is_on()) log(found ? "present" : "absent", entry_id(m_namespace, key), {});
  return found;
}

void NamespaceCache::catch_up() {
  const auto broadcast = m_node->broadcast().get();
  if (broadcast && broadcast->stands_for_tiers(m_node->directory().now())) return;
  current_view(deadline_in(m_node->settings().timeout));
}

std::optional<Value> NamespaceCache::get_agreed(std::string_view key) {
  const auto broadcast = m_node->broadcast().get_agreed();
  const Search search{key, entry_id(m_namespace, key), {}, {}};
  return log_if_missing(broadcast ? use(find_in(*broadcast, search)) : std::nullopt, key);
}

std::optional<Value> NamespaceCache::use(std::optional<Found> found, Counting counting) {
  if (!found || !m_node->loaded_owners().add(found->owners)) return {};
  if (counting == Counting::at_once) {
    count(found->hit);
  } else {
    const MutexLock lock(g_process_mutex);
    if (m_uncounted.size() >= k_most_uncounted) m_uncounted.clear();
    m_uncounted[found->hit.id] = found->hit;
  }
  return std::move(found->value.stored);
}

void NamespaceCache::count(const Hit& hit) {
  m_node->journal().add_hit(hit.id, m_namespace, hit.compile_time,
                            package_in(m_namespace, hit.label), hit.source);
  if (m_node->log().is_on()) log("hit", hit.id, fmt::format("from {}: {}", hit.source, hit.label));
}

void NamespaceCache::count_hit(std::string_view key) {
  decltype(m_uncounted)::node_type hit;
  {
    const MutexLock lock(g_process_mutex);
    hit = m_uncounted.extract(entry_id(m_namespace, key));
  }
  if (hit) count(hit.mapped());
}

void NamespaceCache::log(std::string_view what, const Digest& id, std::string_view rest) const {
  m_node->log().write(what, m_namespace, fmt::format("{} {}", id.short_hex(), rest));
}

std::optional<Value> NamespaceCache::log_if_missing(std::optional<Value> value,
                                                    std::string_view key) const {
  if (!value && m_node->log().is_on()) log("miss", entry_id(m_namespace, key), {});
  return value;
}

Lookup NamespaceCache::get_or_lock(std::string_view key, const std::function<bool()>& interrupted,
                                   Counting counting) {
  if (auto value = use(find(key), counting)) return {std::move(value), std::nullopt};

  const Digest id = entry_id(m_namespace, key);
  const auto declined = [&] { return m_node->job_flags().is_set(declined_flag(id)); };
  const Duration longest_wait = std::max(
      k_timeouts_to_wait_for_compile * m_node->settings().timeout, k_shortest_wait_for_compile);
  auto held = m_node->locks().acquire(id, LockUse::compile, deadline_in(longest_wait), interrupted);
  Lookup lookup{log_if_missing(use(find(key), counting), key), std::nullopt};
  if (!lookup.value && !declined()) lookup.lock = std::move(held);
  return lookup;
}

void NamespaceCache::for_each(
    std::uint64_t room, const std::function<void(std::string_view, std::string_view)>& visit) {
  const Duration timeout = m_node->settings().timeout;
  // The entries are in the order of the packs, so that the file server can read ahead. Each comes
  // with the bytes that fetching it takes.
  std::vector<std::pair<Digest, std::uint64_t>> entries;
  const auto add = [&](const Index& index, bool is_on_node) {
    for (const Slot& slot : index.in_file_order()) {
      entries.emplace_back(slot.id, is_on_node ? 0 : slot.size);
    }
  };
  const auto broadcast = m_node->broadcast().get();
  if (broadcast) add(broadcast->index_of(m_namespace), true);
  if (!broadcast || !broadcast->stands_for_tiers(m_node->directory().now())) {
    const Deadline deadline = deadline_in(timeout);
    for (const auto view = remember(m_mirror.complete(*current_view(deadline), deadline));
         const auto& tier : view->tiers) {
      for (const auto& pack : tier->packs) add(pack->index, pack->known.copied);
    }
  }
  for (const LooseEntries* loose : {&m_compiled, &m_restricted, &m_kept}) {
    for (const Digest& id : loose->ids()) entries.emplace_back(id, 0);
  }

  // Running out of this time is no fault of a tier's: each single read has a deadline of its own.
  const Deadline last_fetch = deadline_in(timeout / 2);
  std::set<Digest> seen;
  for (const auto& [id, fetched] : entries) {
    if (2 * fetched > room || !seen.insert(id).second) continue;
    const auto found =
        find({std::nullopt, id, deadline_in(timeout), {}, !has_passed(last_fetch), false});
    const std::uint64_t size = found ? fetched + found->value.size() : 0;
    if (found && size <= room && m_node->loaded_owners().add(found->owners)) {
      visit(found->key, found->value.stored.bytes());
    }
    room -= size <= room ? size : fetched;
  }
}

bool NamespaceCache::put(const NewEntry& entry, Reach reach, const std::optional<Owners>& given) {
  // Each framework names the CPU in its own way; `doctor` needs one that it can compare.
  const bool for_cpu = topics_in(entry.notes).contains("cpu");
  std::string notes;
  if (for_cpu)
    notes = fmt::format("{}\t{}\n{}\t{}\n", k_host_topic, cpu_identity(), k_processor_topic,
                        cpu_name());
  if (reach == Reach::owner) notes += fmt::format("{}\tyes\n", k_owner_only_topic);
  notes += entry.notes;
  const EntryInfo info{
      m_namespace, entry.key, entry.label, entry.compile_time, m_node->directory().now(), notes};
  bool is_stored = false;
  try {
    const auto stored = store(info, entry.value, reach, given);
    if (!stored) m_node->warnings().note_local_failure(stored.error());
    is_stored = stored.has_value();
  } catch (const std::bad_alloc&) {
    m_node->warnings().warn("memory",
                            fmt::format("there is no memory to store {} of {}; it is not cached. "
                                        "Storing takes up to twice a value's size on top.",
                                        human_size(entry.value.size()), m_namespace));
  }
  if (!is_stored) decline(entry.key, {}, {}, {});
  // A compile whose result could not be stored still counts as a miss.
  if (entry.is_compiled) m_node->journal().add_compile(info, {}, reach == Reach::node);
  if (m_node->log().is_on()) {
    log(entry.is_compiled ? "compile" : "store", entry_id(m_namespace, entry.key),
        fmt::format("{} {}", human_time(entry.compile_time), entry.label));
  }
  return is_stored;
}

Result<void> NamespaceCache::store(const EntryInfo& info, std::string_view value, Reach reach,
                                   const std::optional<Owners>& given) {
  if (find(info.key)) return {};
  const Owners owners = given ? *given : m_node->loaded_owners().of_process();
  const LooseEntries& to_publish = reach == Reach::tiers ? m_compiled : m_restricted;
  TRY((reach == Reach::node ? m_kept : to_publish).write(Record::encode(info, value, owners)));
  if (reach != Reach::node) flag_pending();
  return {};
}

void NamespaceCache::decline(std::string_view key, std::string_view reason, std::string_view label,
                             Duration compile_time) {
  if (!key.empty()) m_node->job_flags().set(declined_flag(entry_id(m_namespace, key)));
  if (!reason.empty()) {
    m_node->journal().add_compile({m_namespace, key, label, compile_time, {}}, reason, false);
    log("uncacheable", entry_id(m_namespace, key),
        fmt::format("{} {}: {}", human_time(compile_time), label, reason));
  }
}

void NamespaceCache::note_unmarked(std::string_view label, Duration compile_time) {
  m_node->journal().add({Event::Kind::unmarked,
                         m_namespace,
                         std::string(package_in(m_namespace, label)),
                         compile_time,
                         {}});
  m_node->log().write("unmarked", m_namespace,
                      fmt::format("{} {}", human_time(compile_time), label));
}

void NamespaceCache::flag_pending() {
  if (m_node->settings().share != ShareMode::readwrite) return;
  const std::string flag = node_path::pending(to_file_name(m_namespace));
  // Truncating the file renews its time, and is much cheaper than making a new one.
  if (m_node->directory().root().open(flag, O_WRONLY | O_TRUNC | O_NOFOLLOW)) return;
  best_effort(m_node->directory().write(flag, ""));
}

std::shared_ptr<const View> NamespaceCache::remember(View view) {
  auto shared = std::make_shared<const View>(std::move(view));
  auto replaced = shared; // The old view's files close after the lock is released.
  const MutexLock lock(g_process_mutex);
  m_view.swap(replaced);
  return shared;
}

std::shared_ptr<const View> NamespaceCache::current_view(Deadline deadline) {
  if (const MutexLock lock(g_process_mutex); m_view) return m_view;
  if (m_node->settings().tier_is_fallback && !m_node->tiers().empty() &&
      m_node->context().job.nodes > 1 && m_node->context().job.on_first_node) {
    m_node->warnings().warn("fallback",
                            "neither JITSTASH_PATH nor SCRATCH is set, so each node keeps a cache "
                            "of its own in /var/tmp. Set JITSTASH_PATH to a shared directory.");
  }
  auto view = remember(m_mirror.update({}, Mirror::Reason::first_use, deadline));
  // What an earlier job compiled here may have been purged from the tier since, or never got there.
  const File& root = m_node->directory().root();
  const std::string escaped = to_file_name(m_namespace);
  if (root.status(node_path::compiled(escaped)) || root.status(node_path::restricted(escaped))) {
    flag_pending();
  }
  return view;
}

std::optional<NamespaceCache::Found> NamespaceCache::find(std::string_view key) {
  return find({key, entry_id(m_namespace, key), deadline_in(m_node->settings().timeout), {}});
}

std::optional<NamespaceCache::Found> NamespaceCache::find(Search search) try {
  if (const auto broadcast = m_node->broadcast().get()) {
    if (auto found = find_in(*broadcast, search)) return found;
    if (broadcast->stands_for_tiers(m_node->directory().now()) && !broadcast->holds(search.id)) {
      return find_in(View{}, search);
    }
  }
  auto view = current_view(search.deadline);
  for (int round = 0; round < k_most_rounds; ++round) {
    if (auto found = find_in(*view, search)) return found;
    const auto outdated = std::exchange(search.outdated_tier, std::nullopt);
    View next = outdated && round < 2
                    ? m_mirror.renew(*view, *outdated, search.deadline)
                    : m_mirror.update(*view, Mirror::Reason::miss, search.deadline);
    if (next == *view) break;
    view = remember(std::move(next));
  }
  return std::nullopt;
} catch (const std::bad_alloc&) {
  return std::nullopt; // The program may have room to compute what we have no room to read.
}

std::optional<NamespaceCache::Found> NamespaceCache::accept(std::optional<Record> record,
                                                            const Search& search,
                                                            const Candidate* source) const {
  if (!record) return {};
  const EntryInfo info = record->info();
  if (info.namespace_name != m_namespace || (search.key && info.key != *search.key)) return {};
  std::optional<Owners> owners = record->owners();
  if (source != nullptr) {
    const PackRef& pack = source->pack->known.ref;
    owners = m_node->tiers()[source->tier]->admit(pack, *record);
    if (!owners) m_mirror.drop(source->tier, pack, search.id, ErrorKind::untrusted);
  } else if (!m_node->context().trust.admits_all(*owners)) {
    owners.reset();
  }
  if (!owners) return {};
  std::string key(search.key ? "" : info.key);
  Hit hit{search.id, info.compile_time,
          std::string(m_node->log().is_on() ? info.label : package_in(m_namespace, info.label)),
          k_from_node};
  if (source != nullptr) hit.source = m_node->tiers()[source->tier]->path();
  auto value = std::move(*record).take_value(search.compressed_below);
  if (!value) return {};
  return Found{std::move(*value), std::move(key), std::move(*owners), std::move(hit)};
}

std::optional<NamespaceCache::Found> NamespaceCache::find_in(const BroadcastPack& broadcast,
                                                             const Search& search) const {
  auto found = accept(broadcast.read(search.id), search);
  if (found) found->hit.source = k_from_broadcast;
  return found;
}

std::optional<NamespaceCache::Found> NamespaceCache::find_in(const View& view, Search& search) {
  std::vector<Candidate> candidates;
  for (std::size_t tier = 0; tier < view.tiers.size(); ++tier) {
    for (const auto& pack : view.tiers[tier]->packs) {
      if (const Slot* slot = pack->index.find(search.id)) {
        candidates.push_back({tier, pack.get(), slot});
      }
    }
  }
  // Two compiles of one key may differ in their bytes; every reader picks the same one.
  std::ranges::sort(candidates, {},
                    [](const Candidate& one) { return std::tuple(one.tier, one.slot->rank); });
  for (const Candidate& candidate : candidates) {
    if (auto found = accept(read(candidate, search), search, &candidate)) return found;
  }
  if (auto found = accept(m_compiled.read(search.id), search)) return found;
  if (auto found = accept(m_restricted.read(search.id), search)) return found;
  auto found = accept(m_kept.read(search.id), search);
  if (found) found->hit.source = k_from_node_only;
  return found;
}

std::optional<Record> NamespaceCache::read(const Candidate& candidate, Search& search) {
  if (auto record = candidate.pack->read(m_node->directory(), *candidate.slot)) return record;
  const auto read_loose = [&]() -> std::optional<Record> {
    for (const LooseEntries* loose : {&m_fetched, &m_compiled, &m_restricted}) {
      auto record = loose->read(search.id);
      if (record && record->rank() == candidate.slot->rank &&
          record->bytes().size() == candidate.slot->size) {
        return record;
      }
    }
    return std::nullopt;
  };
  if (auto record = read_loose(); record || !search.may_fetch) return record;
  // One process fetches the record, and the others then find it loose.
  auto held = m_node->locks().acquire(digest_of_parts({"fetch", search.id.hex()}),
                                      LockUse::transfer, search.deadline);
  if (auto record = read_loose()) return record;
  const LargePack large(*m_node, candidate.tier, *candidate.pack, m_namespace);
  auto record = read_from_tier(large, candidate, search);
  held.reset();
  if (record && search.may_copy_more) large.copy_more_if_due(search.deadline);
  return record;
}

std::optional<Record> NamespaceCache::read_from_tier(const LargePack& large,
                                                     const Candidate& candidate, Search& search) {
  const auto& tier = m_node->tiers()[candidate.tier];
  if (m_node->warnings().is_down(*tier) || has_passed(search.deadline)) return std::nullopt;
  const PackRef& pack = candidate.pack->known.ref;
  auto record = large.fetch(*candidate.slot, search.deadline);
  if (record) {
    best_effort(m_fetched.write(*record));
    if (m_node->log().is_on()) {
      log("fetch", search.id,
          fmt::format("from {}: {}", tier->path(), human_size(record->bytes().size())));
    }
    return std::move(*record);
  }
  if (record.error().is_race()) {
    search.outdated_tier = candidate.tier;
    return std::nullopt;
  }
  if (record.error().kind == ErrorKind::damaged) {
    m_mirror.drop(candidate.tier, pack, search.id, ErrorKind::damaged);
  }
  m_node->warnings().note_read_failure(*tier, record.error());
  return std::nullopt;
}

} // namespace jitstash
