#pragma once

#include "memory/group_memory.h"
#include "memory/robust_lock.h"

#include <algorithm>
#include <string_view>

// This is how the shared chunks lie in the group's file:
//
//   ChunkHeader    at GroupMemory::k_chunks_at, mapped
//   ChunkSlots     after that, mapped; they get their pages as they are needed
//   two logs       after those, never mapped; each chunk's bytes are appended to one
//
// The kernel is the allocator: writing a chunk takes pages, and punching its hole frees them. So no
// access to the bytes can raise SIGBUS. Small chunks share pages, and one that stays would keep a
// whole page. So it moves to the end of the second log whenever it gets another round.

namespace jitstash::memory {

/// This is a slot's position. 0 stands for none.
using SlotNumber = std::uint32_t;
/// This is a time of CLOCK_MONOTONIC, in nanoseconds.
using Instant = std::int64_t;
/// This is a SHA-256 digest, or as many random bytes.
using Identity = std::array<char, 32>;

template <std::size_t Capacity> struct ShortText {
  std::uint8_t size;
  std::array<char, Capacity> bytes;

  /// It cuts off what does not fit.
  void assign(std::string_view text) {
    size = static_cast<std::uint8_t>(text.copy(bytes.data(), Capacity));
  }
  [[nodiscard]] std::string_view view() const {
    return {bytes.data(), std::min<std::size_t>(size, Capacity)};
  }
};

struct SlotLinks {
  SlotNumber older;
  SlotNumber newer;
};

struct SlotList {
  SlotNumber oldest;
  SlotNumber newest;
  std::uint64_t bytes;
};

/// These are the two queues of S3-FIFO; see queues.h.
struct SlotQueues {
  SlotList small;
  SlotList main;
  std::uint64_t count;

  [[nodiscard]] std::uint64_t bytes() const { return small.bytes + main.bytes; }
};

/// Describes one chunk's bytes. It does not change while the slot is in use.
struct ChunkFacts {
  /// Handles may share a chunk only if this is equal. One that a program has stored by hand has its
  /// handle's own_variant().
  Identity variant;
  std::uint64_t volume;
  Instant read_began;
  std::uint64_t offset;
  std::uint64_t size;
  SlotNumber account;
  ShortText<103> key;
  ShortText<63> form; ///< It tells the front end how to make an object of the bytes.
};

/// An account holds the chunks that one member has stored through one handle, or that any member
/// has through one handle of the pool.
struct AccountFacts {
  Identity identity;
  Instant opened;
  std::uint64_t limit;
  std::uint32_t member; ///< This is its row of the claims, which a later worker takes over.
  pid_t opener;         ///< The chunks go after this process. It is 0 for an account of the pool.
  SlotQueues queues;
  ShortText<135> title;
};

// NOLINTNEXTLINE(bugprone-tagged-union-member-count): `account` is a tag, and not a count.
struct ChunkSlot {
  enum class Kind : std::uint8_t { chunk, account };
  /// Each chunk is in three lists.
  enum Order : std::uint8_t { in_budget, in_account, in_log };

  /// It is 0 while the slot is free, and never has the same other value twice. It is written after
  /// the facts, and cleared before they or the bytes change. All else can be rebuilt from those.
  std::atomic<std::uint64_t> version;
  std::uint64_t hash;
  std::atomic<SlotNumber> next; ///< This links its bucket, or the free slots.
  Kind kind;
  std::atomic<std::uint8_t> uses;
  bool in_main;
  std::array<SlotLinks, 3> links;
  std::array<std::uint32_t, 4> ghosts; ///< The table of ghosts is spread over all slots.
  union {
    ChunkFacts chunk;
    AccountFacts account;
  };
};

struct ChunkHeader {
  RobustLock lock;
  std::atomic<std::uint64_t> group; ///< This random number tells one group's file from another's.
  std::atomic<SlotNumber> capacity;
  std::atomic<std::uint64_t> log_size;

  // The lock guards these.
  SlotNumber slots_used; ///< The slots up to this one have pages.
  SlotNumber free_slots;
  std::uint64_t last_version;
  std::uint64_t ghosts;
  std::uint64_t page_bytes;
  std::array<SlotList, 2> logs;
  bool cannot_free_pages;
  SlotQueues queues;

  /// This is what the chunks count for, without the unused parts of their pages.
  std::atomic<std::uint64_t> charged;
  /// Each has the time of the latest write to any of the chunks that hash to it. A read that began
  /// earlier may not store such a chunk.
  std::array<std::atomic<Instant>, 8192> chunk_written;
  /// These do the same for whole volumes and scales, and also outdate what is stored. They need no
  /// lock.
  std::array<std::atomic<Instant>, 8192> all_written;
  std::array<std::atomic<SlotNumber>, 65536> buckets;
};

static_assert(GroupMemory::k_chunks_at + sizeof(ChunkHeader) <= GroupMemory::k_mapped_size);

} // namespace jitstash::memory
