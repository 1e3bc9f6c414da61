#pragma once

#include "memory/chunk_table.h"
#include "memory/shared_claims.h"
#include "os/memory_counters.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace jitstash::memory {

/// Describes one handle of a volume. Its forked and unpickled copies have the same.
struct ChunkHandle {
  std::uint64_t volume = 0; ///< This is the hash of the volume's place.
  AccountFacts account{};

  /// Returns the variant of what a program stores by hand, which no other handle or process has.
  [[nodiscard]] Identity own_variant() const;
};

/// Keeps one copy of each chunk for a process and its workers.
///
/// A handle gets a chunk only if the read from storage began after the handle was opened, and no
/// member has written the chunk since. A key is "SCALE/NAME".
///
/// A hit takes no lock. All else takes one that survives a killed holder. While its holder is
/// stopped, nothing new is stored, and a write outdates its whole volume. One thread at a time may
/// use this object.
class SharedChunks {
public:
  /// Returns where to put a chunk's bytes, or null if there is no memory.
  using Receiver = std::function<char*(const ChunkFacts&)>;

  struct Written {
    Instant time;
    bool undisturbed; ///< Nobody else has written those chunks since the time that was given.
  };

  struct Holdings {
    std::uint64_t bytes = 0;
    std::uint64_t count = 0;
  };

  SharedChunks(SharedClaims& claims, MemoryCounters& counters,
               Duration longest_wait = std::chrono::milliseconds(250));
  SharedChunks(SharedChunks&&) = delete;
  ~SharedChunks();

  static Instant now();
  /// Returns the number that only this worker group has, or 0 if it shares nothing.
  std::uint64_t group();

  /// Gives the chunk to `receive`, and returns whether what it got there is whole. With no
  /// `receive` it only looks. With no `variant`, any that the handle itself has stored serves.
  bool get(const ChunkHandle& handle, const Identity* variant, std::string_view key,
           const Receiver& receive);

  /// Stores a chunk whose read began at `facts.read_began`, unless a member has written it after
  /// `valid_at`. It takes the variant, the key and the form from `facts`.
  void put(const ChunkHandle& handle, ChunkFacts facts, std::string_view bytes, Instant valid_at);

  /// Outdates chunks for all members. Call it before a write, and again after it. A key that ends
  /// in a slash stands for its scale, and an empty one for the volume.
  Written outdate(std::uint64_t volume, std::span<const std::string_view> keys,
                  Instant undisturbed_since);

  /// Gives a handle of the pool the lowest limit of any member, and returns the time at which the
  /// group first opened it.
  Instant join_account(ChunkHandle& handle);
  /// Evicts until the chunks of the handle, and those of each of its copies, fit its limit.
  void resize_account(const ChunkHandle& handle);
  /// Drops the chunks of the handle and its copies, and with `closes` also what the group knows of
  /// it.
  void clear_account(const ChunkHandle& handle, bool closes);
  Holdings holdings(const ChunkHandle& handle);
  std::vector<std::string> keys(const ChunkHandle& handle);

  /// Evicts until all chunks take at most `bytes`.
  void shrink(std::uint64_t bytes);
  /// Returns what all chunks count for.
  std::uint64_t charged();

private:
  class Locked;

  /// Returns nothing if this process cannot reach the chunks.
  std::optional<ChunkTable> table();
  ChunkHeader* header();
  /// Does the same for a caller that has just asked the memory for its descriptor.
  ChunkHeader* header_of_generation();
  [[nodiscard]] bool is_outdated(const ChunkFacts& chunk) const;
  [[nodiscard]] std::uint32_t member_for(const ChunkHandle& handle) const;
  [[nodiscard]] SlotNumber find_account(const ChunkTable& table, const ChunkHandle& handle) const;
  /// Returns nothing if a copy that serves the handle as well is there.
  [[nodiscard]] std::optional<std::vector<SlotNumber>> copies_to_replace(const ChunkTable& table,
                                                                         const ChunkHandle& handle,
                                                                         const ChunkFacts& facts,
                                                                         std::uint64_t size) const;
  SlotNumber ensure_account(ChunkTable& table, const ChunkHandle& handle);
  bool ensure_free_slot(ChunkTable& table);
  void evict(ChunkTable& table, const SlotQueues& queues);
  void remove_chunk(ChunkTable& table, SlotNumber number);
  void drop_what_ended_processes_opened(ChunkTable& table);

  SharedClaims* m_claims;
  GroupMemory* m_memory;
  MemoryCounters* m_counters;
  Duration m_longest_wait;
  ChunkHeader* m_header = nullptr;
  std::span<ChunkSlot> m_slots;
  std::uint32_t m_generation = 0; ///< The two above are those of this generation of the memory.
  pid_t m_swept_by = 0;
  SlotNumber m_account_in_use = 0; ///< This one stays even if it is empty.
};

} // namespace jitstash::memory
