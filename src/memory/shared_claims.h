#pragma once

#include "memory/group_memory.h"

#include <cstdint>

namespace jitstash::memory {

/// Records in shared memory how much each process of a worker group may hold.
///
/// A member has a row, and writes there how many bytes it claims. The claims and the shared chunks
/// never add up to more than the limit, except while members catch up with a lower one. A row is
/// held by a lock that ends with its process. Nothing here waits for another process, so one that
/// is stopped or killed at any point blocks nobody.
///
/// One thread at a time may use a SharedClaims; epoch() and await_change() are for any thread.
class SharedClaims {
public:
  static constexpr std::uint32_t k_rows = 1024;

  /// Names a place in the claim table, and the open file that holds its lock.
  struct ClaimRow {
    int descriptor = -1;
    std::uint32_t index = k_rows; ///< k_rows means no row, and so no claim.
  };

  /// Takes a row. `limit` holds unless the group has one. Where there is no file to lock, it has
  /// the first row, and none for a forked child.
  SharedClaims(std::shared_ptr<GroupMemory> memory, std::uint64_t limit);

  SharedClaims(SharedClaims&& other) noexcept;
  SharedClaims& operator=(SharedClaims&&) = delete;
  ~SharedClaims();

  [[nodiscard]] const std::shared_ptr<GroupMemory>& memory() const { return m_memory; }
  [[nodiscard]] std::uint64_t limit() const;
  void set_limit(std::uint64_t bytes);
  /// Returns at least 1. Members that have ended count until someone calls reap().
  [[nodiscard]] std::uint32_t members() const;
  [[nodiscard]] std::uint32_t row_index() const { return m_row.index; }
  [[nodiscard]] bool has_row() const { return m_row.index != k_rows; }
  [[nodiscard]] bool exceeds_limit() const;

  /// Sets this member's claim to `bytes`, or to as much of it as the others leave, and returns the
  /// claim. It falls only if `bytes` is lower.
  std::uint64_t claim(std::uint64_t bytes);
  /// Records what this member holds, for the statistics, and returns the sum of all members.
  std::uint64_t note_held(std::uint64_t bytes);

  /// The members split the limit less this. It follows what the chunks hold, up to half the limit.
  [[nodiscard]] std::uint64_t reserved_for_chunks() const;
  void reserve_for_chunks(std::uint64_t bytes_needed);
  /// Returns what the members' claims leave.
  [[nodiscard]] std::uint64_t room_for_chunks() const;
  [[nodiscard]] std::uint64_t held_by_chunks() const;
  /// Records what the chunks hold or are about to. Returns false if that is more than their room.
  /// Only the holder of the chunks' lock may call it.
  bool hold_chunks(std::uint64_t bytes);

  /// Frees the rows of members that have ended.
  void reap();

  /// Changes with the limit and the number of members.
  [[nodiscard]] std::uint32_t epoch() const;
  void announce_change();
  /// Sleeps while the epoch is `seen`, for a second at most.
  void await_change(std::uint32_t seen) const;

  /// Takes a row for a child that is about to be forked, so that it counts from the start.
  /// Afterwards the parent calls hand_over() and the child take_over(), also if fork() failed.
  [[nodiscard]] ClaimRow reserve_row();
  static void hand_over(ClaimRow row);
  void take_over(ClaimRow row);

  /// Gives up the row when the process ends.
  void leave();

private:
  struct Table;

  void take_own_row();
  ClaimRow take_row();
  [[nodiscard]] std::uint64_t claimed() const;

  std::shared_ptr<GroupMemory> m_memory;
  Table* m_table;
  std::uint64_t m_last_limit; ///< A new file gets it, if the program has closed the first.
  ClaimRow m_row;
};

} // namespace jitstash::memory
