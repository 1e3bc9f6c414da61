#pragma once

#include "memory/chunk_layout.h"

#include <functional>

namespace jitstash::memory {

/// Keeps the slots, the lists and the pages of the shared chunks in step. It is one process's view
/// of them. All methods but find() and read() need the header's lock.
///
/// A process can die between any two instructions. So a slot's version alone says whether it is in
/// use, and repair() rebuilds all else.
class ChunkTable {
public:
  ChunkTable(ChunkHeader& header, ChunkSlot* slots, int descriptor)
      : m_header(&header), m_slots(slots), m_descriptor(descriptor) {}

  static constexpr std::uint64_t k_slots_at = GroupMemory::k_mapped_size;
  /// Returns what a chunk of that size counts for in its handle's limit.
  static std::uint64_t charge_for(std::uint64_t size) { return size + sizeof(ChunkSlot); }
  /// Returns the most that it can add to footprint().
  static std::uint64_t cost_of(std::uint64_t size);

  [[nodiscard]] ChunkSlot& operator[](SlotNumber number) const { return m_slots[number]; }

  /// Copies the chunk's bytes. Without the lock they may be another's, so the caller checks the
  /// slot.
  bool read(const ChunkFacts& chunk, char* buffer) const;

  /// Calls `visit` with the number of each slot of that hash. It must remove none. Without the
  /// lock it may also see others, or miss some, so the caller checks each.
  template <class Visit> void find(std::uint64_t hash, const Visit& visit) const {
    constexpr int k_longest_chain = 4096;
    SlotNumber number = bucket(hash).load(std::memory_order_acquire);
    for (int step = 0; number != 0 && step < k_longest_chain; ++step) {
      const SlotNumber next = m_slots[number].next.load(std::memory_order_acquire);
      if (m_slots[number].hash == hash) visit(number);
      number = next;
    }
  }
  /// Calls `visit` with the number of each slot of that kind that is in use.
  void for_each(ChunkSlot::Kind kind, const std::function<void(SlotNumber)>& visit) const;

  /// Returns the memory that the chunks take, with their slots.
  [[nodiscard]] std::uint64_t footprint() const {
    return m_header->page_bytes + (m_header->queues.count * sizeof(ChunkSlot));
  }

  /// Returns whether a slot is free. It gives further ones their pages, which they then keep, while
  /// all take less than `most_bytes`.
  bool ensure_free_slot(std::uint64_t most_bytes);
  /// Both need a free slot. add_chunk() returns 0 if there is no memory for the bytes.
  SlotNumber add_account(std::uint64_t hash, const AccountFacts& facts);
  SlotNumber add_chunk(std::uint64_t hash, ChunkFacts facts, std::string_view bytes, bool in_main);
  /// Removes a chunk, or an account that has none.
  void remove(SlotNumber number);

  /// Returns the chunk of `queues` that is to go next, and notes it as a ghost, or else 0.
  SlotNumber choose_victim(const SlotQueues& queues);
  /// Returns whether a new chunk may skip the small queue.
  bool readmits(const SlotQueues& queues, std::uint64_t hash, std::uint64_t charge);

  void repair();

private:
  [[nodiscard]] std::atomic<SlotNumber>& bucket(std::uint64_t hash) const {
    return m_header->buckets[hash % m_header->buckets.size()];
  }
  [[nodiscard]] std::uint64_t start_of_log(std::size_t log) const;
  [[nodiscard]] std::size_t log_of(SlotNumber number) const;
  /// Returns where the chunk's bytes end, or for 0 where the log starts.
  [[nodiscard]] std::uint64_t end_of(SlotNumber number, std::size_t log) const;
  /// Returns the range of the pages on which only this chunk lies.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> own_pages(SlotNumber number) const;
  void free_pages(std::uint64_t from, std::uint64_t to) const;
  [[nodiscard]] std::uint32_t& ghost_place(std::uint64_t hash) const;
  void add_ghost(std::uint64_t hash, std::uint64_t count);
  bool reinsert(SlotNumber number);
  void move_to_main_log(SlotNumber number, std::uint8_t uses);

  SlotNumber take_slot(std::uint64_t hash, ChunkSlot::Kind kind);
  void publish(SlotNumber number);
  void link(SlotNumber number);
  void append(SlotList& list, ChunkSlot::Order order, SlotNumber number);
  void unlink(SlotList& list, ChunkSlot::Order order, SlotNumber number);
  void enqueue(SlotNumber number);
  void dequeue(SlotNumber number);

  ChunkHeader* m_header;
  ChunkSlot* m_slots;
  int m_descriptor;
};

} // namespace jitstash::memory
