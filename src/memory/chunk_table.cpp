#include "memory/chunk_table.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <vector>

namespace jitstash::memory {
namespace {

constexpr std::uint64_t k_small_slot_queue_divisor = 10;
// Beside so many, the unused parts of its first and last page do not matter.
constexpr std::uint64_t k_pages_of_large_chunk = 8;
constexpr SlotNumber k_slots_added_at_once = 64;

std::uint64_t page_size() {
  static const auto size = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return size;
}

std::uint64_t page_floor(std::uint64_t offset) { return offset & ~(page_size() - 1); }
std::uint64_t page_ceiling(std::uint64_t offset) { return page_floor(offset + page_size() - 1); }

std::uint32_t ghost_of(std::uint64_t hash) { return static_cast<std::uint32_t>(hash) | 1U; }

bool write_whole(int descriptor, std::string_view bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const auto written = pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
  }
  return true;
}

} // namespace

std::uint64_t ChunkTable::cost_of(std::uint64_t size) { return charge_for(page_ceiling(size)); }

void ChunkTable::for_each(ChunkSlot::Kind kind,
                          const std::function<void(SlotNumber)>& visit) const {
  for (SlotNumber number = 1; number < m_header->slots_used; ++number) {
    if (m_slots[number].version != 0 && m_slots[number].kind == kind) visit(number);
  }
}

// Pages

std::uint64_t ChunkTable::start_of_log(std::size_t log) const {
  return page_ceiling(k_slots_at + (std::uint64_t{m_header->capacity} * sizeof(ChunkSlot))) +
         (log * page_floor(m_header->log_size));
}

std::size_t ChunkTable::log_of(SlotNumber number) const {
  return m_slots[number].chunk.offset < start_of_log(1) ? 0 : 1;
}

std::uint64_t ChunkTable::end_of(SlotNumber number, std::size_t log) const {
  return number == 0 ? start_of_log(log)
                     : m_slots[number].chunk.offset + m_slots[number].chunk.size;
}

std::pair<std::uint64_t, std::uint64_t> ChunkTable::own_pages(SlotNumber number) const {
  const auto [before, after] = m_slots[number].links[ChunkSlot::in_log];
  const std::size_t log = log_of(number);
  const std::uint64_t from =
      std::max(page_floor(m_slots[number].chunk.offset), page_ceiling(end_of(before, log)));
  std::uint64_t to = page_ceiling(end_of(number, log));
  if (after != 0) to = std::min(to, page_floor(m_slots[after].chunk.offset));
  return {from, std::max(from, to)};
}

void ChunkTable::free_pages(std::uint64_t from, std::uint64_t to) const {
  while (from < to && fallocate(m_descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                static_cast<off_t>(from), static_cast<off_t>(to - from)) != 0) {
    if (errno == EINTR) continue;
    m_header->cannot_free_pages = true;
    return;
  }
}

bool ChunkTable::read(const ChunkFacts& chunk, char* buffer) const {
  for (std::uint64_t done = 0; done < chunk.size;) {
    const auto got = pread(m_descriptor, buffer + done, chunk.size - done,
                           static_cast<off_t>(chunk.offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    done += static_cast<std::uint64_t>(got);
  }
  return true;
}

// Lists

void ChunkTable::append(SlotList& list, ChunkSlot::Order order, SlotNumber number) {
  m_slots[number].links[order] = {list.newest, 0};
  (list.newest != 0 ? m_slots[list.newest].links[order].newer : list.oldest) = number;
  list.newest = number;
  list.bytes += charge_for(m_slots[number].chunk.size);
}

void ChunkTable::unlink(SlotList& list, ChunkSlot::Order order, SlotNumber number) {
  const auto [older, newer] = m_slots[number].links[order];
  (older != 0 ? m_slots[older].links[order].newer : list.oldest) = newer;
  (newer != 0 ? m_slots[newer].links[order].older : list.newest) = older;
  list.bytes -= charge_for(m_slots[number].chunk.size);
}

void ChunkTable::enqueue(SlotNumber number) {
  const ChunkSlot& slot = m_slots[number];
  for (const auto& [queues, order] :
       {std::pair{&m_header->queues, ChunkSlot::in_budget},
        {&m_slots[slot.chunk.account].account.queues, ChunkSlot::in_account}}) {
    append(slot.in_main ? queues->main : queues->small, order, number);
    ++queues->count;
  }
}

void ChunkTable::dequeue(SlotNumber number) {
  const ChunkSlot& slot = m_slots[number];
  for (const auto& [queues, order] :
       {std::pair{&m_header->queues, ChunkSlot::in_budget},
        {&m_slots[slot.chunk.account].account.queues, ChunkSlot::in_account}}) {
    unlink(slot.in_main ? queues->main : queues->small, order, number);
    --queues->count;
  }
}

// Slots

bool ChunkTable::ensure_free_slot(std::uint64_t most_bytes) {
  if (m_header->free_slots != 0) return true;
  if (m_header->slots_used * sizeof(ChunkSlot) > most_bytes) return false;
  const SlotNumber first = std::max<SlotNumber>(m_header->slots_used, 1);
  const SlotNumber end = std::min(first + k_slots_added_at_once, m_header->capacity.load());
  const std::uint64_t size = std::uint64_t{end - first} * sizeof(ChunkSlot);
  const std::uint64_t offset = k_slots_at + (std::uint64_t{first} * sizeof(ChunkSlot));
  if (first >= end || offset + size > GroupMemory::largest_size() ||
      fallocate(m_descriptor, 0, static_cast<off_t>(offset), static_cast<off_t>(size)) != 0) {
    return false;
  }
  m_header->slots_used = end;
  for (SlotNumber number = end; number-- > first;)
    m_slots[number].next = std::exchange(m_header->free_slots, number);
  return true;
}

SlotNumber ChunkTable::take_slot(std::uint64_t hash, ChunkSlot::Kind kind) {
  const SlotNumber number = m_header->free_slots;
  ChunkSlot& slot = m_slots[number];
  m_header->free_slots = slot.next;
  slot.hash = hash;
  slot.kind = kind;
  slot.uses = 0;
  return number;
}

void ChunkTable::publish(SlotNumber number) {
  m_slots[number].version = ++m_header->last_version;
  link(number);
}

void ChunkTable::link(SlotNumber number) {
  ChunkSlot& slot = m_slots[number];
  slot.next = bucket(slot.hash).load();
  bucket(slot.hash) = number;
  if (slot.kind == ChunkSlot::Kind::account) return;
  enqueue(number);
  m_header->charged = m_header->queues.bytes();
  if (slot.chunk.size == 0) return;
  append(m_header->logs[log_of(number)], ChunkSlot::in_log, number);
  const auto [from, to] = own_pages(number);
  m_header->page_bytes += to - from;
}

SlotNumber ChunkTable::add_account(std::uint64_t hash, const AccountFacts& facts) {
  const SlotNumber number = take_slot(hash, ChunkSlot::Kind::account);
  m_slots[number].account = facts;
  publish(number);
  return number;
}

SlotNumber ChunkTable::add_chunk(std::uint64_t hash, ChunkFacts facts, std::string_view bytes,
                                 bool in_main) {
  const std::size_t log = in_main ? 1 : 0;
  // A chunk of whole pages would take one more if it shared any.
  const auto place = [&] {
    const std::uint64_t end = end_of(m_header->logs[log].newest, log);
    return bytes.size() % page_size() == 0 ? page_ceiling(end) : end;
  };
  // Under "ulimit -f" a log cannot grow for ever. It is then emptied, and starts again.
  const std::uint64_t end = std::min(start_of_log(log + 1), GroupMemory::largest_size());
  if (m_header->cannot_free_pages || start_of_log(log) + bytes.size() > end) return 0;
  while (place() + bytes.size() > end) remove(m_header->logs[log].oldest);

  facts.offset = place();
  facts.size = bytes.size();
  if (!write_whole(m_descriptor, bytes, facts.offset)) {
    free_pages(page_ceiling(facts.offset), page_ceiling(facts.offset + facts.size));
    return 0;
  }
  const SlotNumber number = take_slot(hash, ChunkSlot::Kind::chunk);
  m_slots[number].chunk = facts;
  m_slots[number].in_main = in_main;
  publish(number);
  return number;
}

void ChunkTable::remove(SlotNumber number) {
  ChunkSlot& slot = m_slots[number];
  slot.version = 0;
  // No reader may see a change to the facts or the bytes without seeing that.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  std::atomic<SlotNumber>* link = &bucket(slot.hash);
  while (*link != number) link = &m_slots[*link].next;
  *link = slot.next.load();
  if (slot.kind == ChunkSlot::Kind::chunk) {
    dequeue(number);
    m_header->charged = m_header->queues.bytes();
  }
  if (slot.kind == ChunkSlot::Kind::chunk && slot.chunk.size > 0) {
    const auto [from, to] = own_pages(number);
    free_pages(from, to);
    m_header->page_bytes -= to - from;
    unlink(m_header->logs[log_of(number)], ChunkSlot::in_log, number);
  }
  slot.next = std::exchange(m_header->free_slots, number);
}

// Eviction follows Queues and Store, which queues.h describes.

std::uint32_t& ChunkTable::ghost_place(std::uint64_t hash) const {
  constexpr std::size_t k_in_slot = std::tuple_size_v<decltype(ChunkSlot::ghosts)>;
  const std::uint64_t index = (hash >> 32U) & (m_header->ghosts - 1);
  return m_slots[1 + (index / k_in_slot)].ghosts[index % k_in_slot];
}

void ChunkTable::add_ghost(std::uint64_t hash, std::uint64_t count) {
  if (m_header->ghosts < 2 * count || m_header->ghosts / 8 > count)
    m_header->ghosts = std::bit_ceil(2 * count);
  ghost_place(hash) = ghost_of(hash);
}

void ChunkTable::move_to_main_log(SlotNumber number, std::uint8_t uses) {
  const ChunkFacts facts = m_slots[number].chunk;
  const std::uint64_t hash = m_slots[number].hash;
  std::string bytes(facts.size, '\0');
  const bool was_read = read(facts, bytes.data());
  remove(number);
  if (const SlotNumber moved = was_read ? add_chunk(hash, facts, bytes, true) : 0)
    m_slots[moved].uses = uses;
}

bool ChunkTable::reinsert(SlotNumber number) {
  ChunkSlot& slot = m_slots[number];
  const std::uint8_t uses = slot.uses.load(std::memory_order_relaxed);
  if (uses == 0) return false;
  const auto left = static_cast<std::uint8_t>(slot.in_main ? uses - 1 : 0);
  if (slot.chunk.size < k_pages_of_large_chunk * page_size() &&
      slot.chunk.size % page_size() != 0) {
    move_to_main_log(number, left);
    return true;
  }
  dequeue(number);
  slot.uses.store(left, std::memory_order_relaxed);
  slot.in_main = true;
  enqueue(number);
  return true;
}

SlotNumber ChunkTable::choose_victim(const SlotQueues& queues) {
  // Other processes go on hitting meanwhile, so the rounds need a bound.
  for (std::uint64_t rounds = 4 * queues.count; queues.count > 0; --rounds) {
    const bool small_is_full = queues.small.oldest != 0 &&
                               queues.small.bytes >= queues.bytes() / k_small_slot_queue_divisor;
    const SlotNumber number =
        (small_is_full || queues.main.oldest == 0 ? queues.small : queues.main).oldest;
    if (rounds > 0 && reinsert(number)) continue;
    if (!m_slots[number].in_main) add_ghost(m_slots[number].hash, m_header->queues.count);
    return number;
  }
  return 0;
}

bool ChunkTable::readmits(const SlotQueues& queues, std::uint64_t hash, std::uint64_t charge) {
  if (m_header->ghosts == 0 || ghost_place(hash) != ghost_of(hash)) return false;
  ghost_place(hash) = 0;
  const bool small_has_room =
      queues.small.bytes >= (queues.bytes() / k_small_slot_queue_divisor) + charge;
  const SlotNumber displaced = small_has_room ? 0 : queues.main.oldest;
  if (displaced == 0 || !reinsert(displaced)) return true;
  m_slots[displaced].uses.store(0, std::memory_order_relaxed);
  return false;
}

void ChunkTable::repair() {
  std::vector<SlotNumber> chunks;
  for (auto& first : m_header->buckets) {
    if (first.load(std::memory_order_relaxed) != 0) first = 0;
  }
  m_header->queues = {};
  m_header->logs = {};
  m_header->free_slots = 0;
  m_header->page_bytes = m_header->charged = 0;
  for (SlotNumber number = m_header->slots_used; number-- > 1;) {
    ChunkSlot& slot = m_slots[number];
    m_header->last_version = std::max(m_header->last_version, slot.version.load());
    if (slot.version == 0) {
      slot.next = std::exchange(m_header->free_slots, number);
    } else if (slot.kind == ChunkSlot::Kind::account) {
      slot.account.queues = {};
      link(number);
    } else {
      chunks.push_back(number);
    }
  }
  std::ranges::sort(chunks, {}, [this](SlotNumber number) { return m_slots[number].chunk.offset; });
  const auto free_rest = [this](std::size_t log, std::uint64_t to) {
    free_pages(page_ceiling(end_of(m_header->logs[log].newest, log)), to);
  };
  for (const SlotNumber number : chunks) {
    if (m_slots[number].chunk.size > 0)
      free_rest(log_of(number), page_floor(m_slots[number].chunk.offset));
    link(number);
  }
  for (const std::size_t log : {0U, 1U}) free_rest(log, start_of_log(log + 1));
}

} // namespace jitstash::memory
