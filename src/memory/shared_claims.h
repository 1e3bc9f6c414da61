#pragma once

#include "util/error.h"
#include "util/time.h"

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace jitstash::memory {

/// Records in shared memory how much each process of a worker group may hold.
///
/// A member has a row, and writes there how many bytes it claims. The claims never add up to more
/// than the limit, except while members catch up with a lower one. A row is held by a lock that
/// ends with its process. Nothing here waits for another process, so one that is stopped or killed
/// at any point blocks nobody.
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

  /// Joins the worker group's claim table in `directory`, which is in RAM. `limit` holds unless the
  /// worker group has one. Whoever makes a claim table removes those that killed worker groups left
  /// behind.
  static Result<SharedClaims> join(const std::string& directory, const std::string& worker_group,
                                   std::uint64_t limit);
  /// Returns a claim table that is shared with nobody, and has no row for a forked child.
  static SharedClaims alone(std::uint64_t limit);

  SharedClaims(SharedClaims&& other) noexcept;
  SharedClaims& operator=(SharedClaims&&) = delete;
  ~SharedClaims();

  [[nodiscard]] std::uint64_t limit() const;
  void set_limit(std::uint64_t bytes);
  /// Returns at least 1. Members that have ended count until someone calls reap().
  [[nodiscard]] std::uint32_t members() const;
  [[nodiscard]] bool has_row() const { return m_row.index != k_rows; }
  [[nodiscard]] bool exceeds_limit() const;

  /// Sets this member's claim to `bytes`, or to as much of it as the others leave, and returns the
  /// claim. It falls only if `bytes` is lower.
  std::uint64_t claim(std::uint64_t bytes);
  /// Records what this member holds, for the statistics, and returns the sum of all members.
  std::uint64_t note_held(std::uint64_t bytes);

  /// Frees the rows of members that have ended.
  void reap();

  /// Changes with the limit and the number of members.
  [[nodiscard]] std::uint32_t epoch() const;
  void announce_change();
  /// Sleeps while the epoch is `seen`. It may return early.
  void await_change(std::uint32_t seen) const;

  /// Takes a row for a child that is about to be forked, so that it counts from the start.
  /// Afterwards the parent calls hand_over() and the child take_over(), also if fork() failed.
  [[nodiscard]] ClaimRow reserve_row();
  static void hand_over(ClaimRow row);
  void take_over(ClaimRow row);

  /// Gives up the row when the process ends, and removes the file if no one else has one.
  void leave();

private:
  struct Table;

  SharedClaims(Table* table, std::string path, std::pair<dev_t, ino_t> identity);

  ClaimRow take_row(int descriptor);
  [[nodiscard]] bool is_ours(int descriptor) const;
  [[nodiscard]] int reopen() const;
  [[nodiscard]] std::uint64_t claimed() const;

  Table* m_table;
  std::string m_path; ///< It is empty for a table from alone().
  std::pair<dev_t, ino_t> m_identity;
  ClaimRow m_row;
};

} // namespace jitstash::memory
