#include "memory/shared_chunks.h"

#include "os/job.h"
#include "util/hash.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

namespace jitstash::memory {
namespace {

constexpr std::uint64_t k_most_slots = std::uint64_t{1} << 20U;
constexpr std::uint8_t k_most_chunk_uses = 3;

std::uint64_t hash_of(std::uint64_t volume, std::string_view key) {
  return digest(key).low ^ (volume * 0x9e3779b97f4a7c15U);
}

std::uint64_t hash_of(const Identity& identity) {
  return digest({identity.data(), identity.size()}).low;
}

/// Returns the key that stands for the chunk's scale.
std::string_view scale_of(std::string_view key) { return key.substr(0, key.rfind('/') + 1); }

template <std::size_t Count>
std::atomic<Instant>& stamp_in(std::array<std::atomic<Instant>, Count>& stamps,
                               std::uint64_t volume, std::string_view key) {
  return stamps[hash_of(volume, key) % Count];
}

/// Returns the stamp's earlier value.
Instant raise_stamp(std::atomic<Instant>& stamp, Instant time) {
  Instant before = stamp;
  while (before < time && !stamp.compare_exchange_weak(before, time)) continue;
  return before;
}

bool has_ended(pid_t process) { return kill(process, 0) != 0 && errno == ESRCH; }

/// Returns whether the slot has been the same all along, since `version` was read.
bool is_unchanged(const ChunkSlot& slot, std::uint64_t version) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return version != 0 && slot.version.load(std::memory_order_relaxed) == version;
}

/// Returns the accounts of the handle and its copies. It needs no lock, but without one a slot may
/// be another's by the time that it returns.
std::vector<SlotNumber> accounts_of(const ChunkTable& table, const ChunkHandle& handle) {
  std::vector<SlotNumber> found;
  table.find(hash_of(handle.account.identity), [&](SlotNumber number) {
    const ChunkSlot& slot = table[number];
    if (slot.version != 0 && slot.kind == ChunkSlot::Kind::account &&
        slot.account.identity == handle.account.identity) {
      found.push_back(number);
    }
  });
  return found;
}

SlotNumber any_in(const SlotQueues& queues) {
  return queues.small.oldest != 0 ? queues.small.oldest : queues.main.oldest;
}

} // namespace

Identity ChunkHandle::own_variant() const {
  Identity variant = account.identity;
  const pid_t process = getpid();
  std::memcpy(variant.data(), &process, sizeof(process));
  return variant;
}

/// Holds the lock if it could be had, with a table that is in order.
class SharedChunks::Locked {
public:
  explicit Locked(SharedChunks& chunks) : m_chunks(&chunks), m_table(chunks.table()) {
    if (!m_table) return;
    const auto outcome = chunks.m_header->lock.acquire(chunks.m_longest_wait);
    if (outcome == RobustLock::Outcome::timed_out) m_table.reset();
    if (outcome == RobustLock::Outcome::holder_died) m_table->repair();
  }
  Locked(Locked&&) = delete;
  ~Locked() {
    if (!m_table) return;
    if (const SlotNumber account = std::exchange(m_chunks->m_account_in_use, 0)) {
      const AccountFacts& facts = (*m_table)[account].account;
      if (facts.queues.count == 0 && facts.opener != 0) m_table->remove(account);
    }
    m_chunks->m_claims->hold_chunks(m_table->footprint());
    m_chunks->m_header->lock.release();
  }

  /// Returns null without the lock.
  ChunkTable* table() { return m_table ? &*m_table : nullptr; }

private:
  SharedChunks* m_chunks;
  std::optional<ChunkTable> m_table;
};

SharedChunks::SharedChunks(SharedClaims& claims, MemoryCounters& counters, Duration longest_wait)
    : m_claims(&claims), m_memory(claims.memory().get()), m_counters(&counters),
      m_longest_wait(longest_wait) {}

SharedChunks::~SharedChunks() {
  if (!m_slots.empty()) munmap(m_slots.data(), m_slots.size_bytes());
}

Instant SharedChunks::now() {
  return Duration(std::chrono::steady_clock::now().time_since_epoch()).count();
}

ChunkHeader* SharedChunks::header() {
  m_memory->descriptor();
  return header_of_generation();
}

ChunkHeader* SharedChunks::header_of_generation() {
  if (std::exchange(m_generation, m_memory->generation()) == m_generation && m_header != nullptr)
    return m_header;
  if (!m_slots.empty()) munmap(m_slots.data(), m_slots.size_bytes());
  m_slots = {};
  m_header = nullptr;
  if (!m_memory->allocate(GroupMemory::k_chunks_at, sizeof(ChunkHeader))) return nullptr;
  m_header = &m_memory->part<ChunkHeader>(GroupMemory::k_chunks_at);
  std::uint64_t unset = 0;
  m_header->group.compare_exchange_strong(unset, digest(random_name()).low | 1U);
  return m_header;
}

std::optional<ChunkTable> SharedChunks::table() {
  const int descriptor = m_memory->descriptor();
  if (header_of_generation() == nullptr || descriptor < 0) return std::nullopt;
  if (m_slots.empty()) {
    // The slots take a part of what "ulimit -f" allows.
    std::uint64_t no_size = 0;
    m_header->log_size.compare_exchange_strong(no_size, GroupMemory::largest_size() / 3);
    SlotNumber unset = 0;
    const std::uint64_t affordable = GroupMemory::largest_size() / 16 / sizeof(ChunkSlot);
    m_header->capacity.compare_exchange_strong(
        unset, static_cast<SlotNumber>(std::min(k_most_slots, affordable)));
    const std::size_t size = m_header->capacity * sizeof(ChunkSlot);
    void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                        descriptor, ChunkTable::k_slots_at);
    if (mapped == MAP_FAILED) return std::nullopt;
    madvise(mapped, size, MADV_DONTDUMP);
    m_slots = {static_cast<ChunkSlot*>(mapped), m_header->capacity};
  }
  return ChunkTable(*m_header, m_slots.data(), descriptor);
}

std::uint64_t SharedChunks::group() { return header() != nullptr ? m_header->group.load() : 0; }

std::uint64_t SharedChunks::charged() {
  return m_claims->held_by_chunks() > 0 && header() != nullptr ? m_header->charged.load() : 0;
}

std::uint32_t SharedChunks::member_for(const ChunkHandle& handle) const {
  return handle.account.opener != 0 ? m_claims->row_index() : 0;
}

SlotNumber SharedChunks::find_account(const ChunkTable& table, const ChunkHandle& handle) const {
  for (const SlotNumber number : accounts_of(table, handle)) {
    if (table[number].account.member == member_for(handle)) return number;
  }
  return 0;
}

bool SharedChunks::is_outdated(const ChunkFacts& chunk) const {
  return chunk.read_began <= stamp_in(m_header->all_written, chunk.volume, {}) ||
         chunk.read_began <=
             stamp_in(m_header->all_written, chunk.volume, scale_of(chunk.key.view()));
}

bool SharedChunks::get(const ChunkHandle& handle, const Identity* variant, std::string_view key,
                       const Receiver& receive) {
  const auto table = this->table();
  if (!table) return false;
  const SlotNumber own = variant == nullptr ? find_account(*table, handle) : 0;
  const Identity by_hand = handle.own_variant();
  struct Found {
    ChunkSlot* slot = nullptr;
    std::uint64_t version = 0;
    ChunkFacts facts{};
  } best;
  // The oldest that the handle may have comes first, so that it never goes back to an older one.
  const auto rank = [&](const ChunkFacts& one) {
    return std::pair(one.variant != by_hand, one.read_began);
  };
  table->find(hash_of(handle.volume, key), [&](SlotNumber number) {
    ChunkSlot& slot = (*table)[number];
    const std::uint64_t version = slot.version.load(std::memory_order_acquire);
    const ChunkFacts facts = slot.chunk;
    if (slot.kind != ChunkSlot::Kind::chunk || !is_unchanged(slot, version)) return;
    const bool fits = variant != nullptr ? facts.variant == *variant || facts.variant == by_hand
                                         : facts.account == own;
    if (!fits || facts.volume != handle.volume || facts.key.view() != key ||
        facts.read_began <= handle.account.opened || is_outdated(facts)) {
      return;
    }
    if (best.slot == nullptr || rank(facts) < rank(best.facts)) best = {&slot, version, facts};
  });
  if (best.slot == nullptr || !receive) return best.slot != nullptr;

  char* const buffer = receive(best.facts);
  if (buffer == nullptr || !table->read(best.facts, buffer) ||
      !is_unchanged(*best.slot, best.version)) {
    return false;
  }
  const std::uint8_t uses = best.slot->uses.load(std::memory_order_relaxed);
  if (uses < k_most_chunk_uses) best.slot->uses.store(uses + 1, std::memory_order_relaxed);
  return true;
}

void SharedChunks::remove_chunk(ChunkTable& table, SlotNumber number) {
  const SlotNumber account = table[number].chunk.account;
  table.remove(number);
  const AccountFacts& facts = table[account].account;
  if (facts.queues.count == 0 && facts.opener != 0 && account != m_account_in_use)
    table.remove(account);
}

void SharedChunks::evict(ChunkTable& table, const SlotQueues& queues) {
  const SlotNumber victim = table.choose_victim(queues);
  if (victim == 0) return;
  ++m_counters->row(table[table[victim].chunk.account].account.title.view()).use.evictions;
  remove_chunk(table, victim);
}

bool SharedChunks::ensure_free_slot(ChunkTable& table) {
  // Slots that have become free do not count in the budget, so all get only a part of it.
  const std::uint64_t most = m_claims->limit() / 8;
  while (!table.ensure_free_slot(most) && m_header->queues.count > 0)
    evict(table, m_header->queues);
  return table.ensure_free_slot(most);
}

SlotNumber SharedChunks::ensure_account(ChunkTable& table, const ChunkHandle& handle) {
  m_account_in_use = find_account(table, handle);
  if (m_account_in_use != 0 || !ensure_free_slot(table)) return m_account_in_use;
  AccountFacts facts = handle.account;
  facts.member = member_for(handle);
  if (facts.opener != 0 && has_ended(facts.opener)) facts.opener = getpid();
  return m_account_in_use = table.add_account(hash_of(facts.identity), facts);
}

void SharedChunks::drop_what_ended_processes_opened(ChunkTable& table) {
  // A loader's workers may open their own handles in each epoch, and no later one may use these.
  table.for_each(ChunkSlot::Kind::account, [&](SlotNumber number) {
    const AccountFacts& account = table[number].account;
    if (account.opener == 0 || !has_ended(account.opener)) return;
    while (account.queues.count > 0) table.remove(any_in(account.queues));
    table.remove(number);
  });
}

std::optional<std::vector<SlotNumber>> SharedChunks::copies_to_replace(const ChunkTable& table,
                                                                       const ChunkHandle& handle,
                                                                       const ChunkFacts& facts,
                                                                       std::uint64_t size) const {
  // Another member may have read it at the same time. Only a change of form is worth a new copy.
  std::vector<SlotNumber> replaced;
  bool is_there = false;
  table.find(hash_of(facts.volume, facts.key.view()), [&](SlotNumber number) {
    const ChunkSlot& slot = table[number];
    const ChunkFacts& old = slot.chunk;
    if (slot.kind != ChunkSlot::Kind::chunk || old.variant != facts.variant ||
        old.key.view() != facts.key.view())
      return;
    const bool serves = old.read_began > handle.account.opened && !is_outdated(old);
    if (!serves && old.account != facts.account) return;
    if (serves && old.form.view() == facts.form.view() && old.size == size &&
        facts.variant != handle.own_variant()) {
      is_there = true;
      return;
    }
    replaced.push_back(number);
  });
  if (is_there) return std::nullopt;
  return replaced;
}

void SharedChunks::put(const ChunkHandle& handle, ChunkFacts facts, std::string_view bytes,
                       Instant valid_at) {
  Locked locked(*this);
  ChunkTable* const table = locked.table();
  if (table == nullptr) return;
  if (std::exchange(m_swept_by, getpid()) != m_swept_by) drop_what_ended_processes_opened(*table);
  if (m_header->cannot_free_pages) {
    return warn_without_node(
        "chunks", "this kernel cannot give shared memory back, so no further chunk is cached.");
  }
  facts.volume = handle.volume;
  if (is_outdated(facts) ||
      valid_at <= stamp_in(m_header->chunk_written, facts.volume, facts.key.view()))
    return;
  facts.account = ensure_account(*table, handle);
  if (facts.account == 0) return;
  const AccountFacts& account = (*table)[facts.account].account;
  const std::uint64_t hash = hash_of(facts.volume, facts.key.view());

  const auto replaced = copies_to_replace(*table, handle, facts, bytes.size());
  if (!replaced) return;
  bool in_main = !replaced->empty() && (*table)[replaced->front()].in_main;
  for (const SlotNumber number : *replaced) remove_chunk(*table, number);

  MemoryUse& use = m_counters->row(account.title.view()).use;
  const std::uint64_t charge = ChunkTable::charge_for(bytes.size());
  const std::uint64_t cost = ChunkTable::cost_of(bytes.size());
  const std::uint64_t room = m_claims->room_for_chunks();
  const std::uint64_t limit = account.opener == 0 ? account.limit : handle.account.limit;
  if (charge > limit || cost > room) {
    ++use.too_large;
    return;
  }
  const bool account_is_full = account.queues.bytes() + charge > limit;
  in_main =
      in_main || table->readmits(account_is_full ? account.queues : m_header->queues, hash, charge);
  while (account.queues.bytes() + charge > limit) evict(*table, account.queues);
  while (table->footprint() + cost > room) evict(*table, m_header->queues);
  if (!ensure_free_slot(*table) || !m_claims->hold_chunks(table->footprint() + cost)) return;
  if (table->add_chunk(hash, facts, bytes, in_main) != 0) {
    std::uint64_t held = 0;
    for (const SlotNumber number : accounts_of(*table, handle))
      held += (*table)[number].account.queues.bytes();
    use.peak = std::max(use.peak, held);
  }
}

SharedChunks::Written SharedChunks::outdate(std::uint64_t volume,
                                            std::span<const std::string_view> keys,
                                            Instant undisturbed_since) {
  Written written{now(), header() != nullptr};
  if (m_header == nullptr) return written;
  bool has_wholes = false;
  for (const std::string_view key : keys) {
    const bool is_whole = scale_of(key) == key;
    const Instant before = raise_stamp(
        stamp_in(is_whole ? m_header->all_written : m_header->chunk_written, volume, key),
        written.time);
    written.undisturbed =
        written.undisturbed && (before <= undisturbed_since || before == written.time);
    has_wholes = has_wholes || is_whole;
  }
  // A member that is yet to store sees the stamps. One that is storing has made this non-zero
  // first.
  if (m_header->capacity == 0) return written;

  Locked locked(*this);
  ChunkTable* const table = locked.table();
  if (table == nullptr) {
    raise_stamp(stamp_in(m_header->all_written, volume, {}), written.time);
    return written;
  }
  for (const std::string_view key : keys) {
    std::vector<SlotNumber> found;
    table->find(hash_of(volume, key), [&](SlotNumber number) {
      if ((*table)[number].kind == ChunkSlot::Kind::chunk) found.push_back(number);
    });
    for (const SlotNumber number : found) remove_chunk(*table, number);
  }
  if (has_wholes) {
    table->for_each(ChunkSlot::Kind::chunk, [&](SlotNumber number) {
      if ((*table)[number].chunk.volume == volume && is_outdated((*table)[number].chunk))
        remove_chunk(*table, number);
    });
  }
  return written;
}

Instant SharedChunks::join_account(ChunkHandle& handle) {
  Locked locked(*this);
  ChunkTable* const table = locked.table();
  const SlotNumber number = table != nullptr ? ensure_account(*table, handle) : 0;
  if (number == 0) return handle.account.opened;
  AccountFacts& account = (*table)[number].account;
  handle.account.limit = account.limit = std::min(account.limit, handle.account.limit);
  while (account.queues.bytes() > account.limit) evict(*table, account.queues);
  return account.opened;
}

void SharedChunks::resize_account(const ChunkHandle& handle) {
  Locked locked(*this);
  ChunkTable* const table = locked.table();
  if (table == nullptr) return;
  for (const SlotNumber number : accounts_of(*table, handle)) {
    AccountFacts& account = (*table)[number].account;
    account.limit = handle.account.limit;
    while (account.queues.bytes() > account.limit) evict(*table, account.queues);
  }
}

void SharedChunks::clear_account(const ChunkHandle& handle, bool closes) {
  Locked locked(*this);
  ChunkTable* const table = locked.table();
  if (table == nullptr) return;
  for (const SlotNumber number : accounts_of(*table, handle)) {
    AccountFacts& account = (*table)[number].account;
    while (account.queues.count > 0) table->remove(any_in(account.queues));
    account.opened = std::max(account.opened, handle.account.opened);
    if (closes || account.opener != 0) table->remove(number);
  }
}

SharedChunks::Holdings SharedChunks::holdings(const ChunkHandle& handle) {
  const auto table = this->table();
  const SlotNumber number = table ? find_account(*table, handle) : 0;
  if (number == 0) return {};
  const ChunkSlot& slot = (*table)[number];
  const std::uint64_t version = slot.version;
  const AccountFacts account = slot.account;
  if (!is_unchanged(slot, version) || account.identity != handle.account.identity) return {};
  return {account.queues.bytes(), account.queues.count};
}

std::vector<std::string> SharedChunks::keys(const ChunkHandle& handle) {
  std::vector<std::string> keys;
  Locked locked(*this);
  const ChunkTable* const table = locked.table();
  const SlotNumber account = table != nullptr ? find_account(*table, handle) : 0;
  if (account == 0) return keys;
  const SlotQueues& queues = (*table)[account].account.queues;
  for (SlotNumber number : {queues.main.oldest, queues.small.oldest}) {
    for (; number != 0; number = (*table)[number].links[ChunkSlot::in_account].newer) {
      keys.emplace_back((*table)[number].chunk.key.view());
    }
  }
  return keys;
}

void SharedChunks::shrink(std::uint64_t bytes) {
  if (m_claims->held_by_chunks() <= bytes) return;
  Locked locked(*this);
  ChunkTable* const table = locked.table();
  while (table != nullptr && table->footprint() > bytes) evict(*table, m_header->queues);
}

} // namespace jitstash::memory
