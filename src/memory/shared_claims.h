#pragma once

#include "util/error.h"
#include "util/time.h"

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace jitstash::memory {

/// What each process of a family may hold, in shared memory.
///
/// A member has a seat, and writes there how many bytes it claims. The claims never add up to more
/// than the limit, except while members catch up with a lower one. A seat is held by a lock that
/// ends with its process. Nothing here waits for another process, so one that is stopped or killed
/// at any point blocks nobody.
///
/// One thread at a time may use a Ledger; epoch() and await_change() are for any thread.
class Ledger {
public:
  static constexpr std::uint32_t k_seats = 1024;

  /// A place in the ledger, and the open file that holds its lock.
  struct Seat {
    int descriptor = -1;
    std::uint32_t index = k_seats; ///< No seat: a member without one can claim nothing.
  };

  /// Joins the family's ledger in `directory`, which is in RAM. `limit` holds unless the family has
  /// one. Whoever makes a ledger removes those that killed families left behind.
  static Result<Ledger> join(const std::string& directory, const std::string& family,
                             std::uint64_t limit);
  /// A ledger that is shared with nobody, and has no seat for a forked child.
  static Ledger alone(std::uint64_t limit);

  Ledger(Ledger&& other) noexcept;
  Ledger& operator=(Ledger&&) = delete;
  ~Ledger();

  [[nodiscard]] std::uint64_t limit() const;
  void set_limit(std::uint64_t bytes);
  /// At least 1. The dead count until someone calls reap().
  [[nodiscard]] std::uint32_t members() const;
  [[nodiscard]] bool has_seat() const { return m_seat.index != k_seats; }
  [[nodiscard]] bool is_overdrawn() const;

  /// Sets this member's claim to `bytes`, or to as much of it as the others leave, and returns the
  /// claim. It falls only if `bytes` is lower.
  std::uint64_t claim(std::uint64_t bytes);
  /// Frees the seats of members that have ended.
  void reap();

  /// Changes with the limit and the number of members.
  [[nodiscard]] std::uint32_t epoch() const;
  void announce_change();
  /// Sleeps while the epoch is `seen`. It may return early.
  void await_change(std::uint32_t seen) const;

  /// Takes a seat for a child that is about to be forked, so that it counts from the start.
  /// Afterwards the parent calls hand_over() and the child take_over(), also if fork() failed.
  [[nodiscard]] Seat book();
  static void hand_over(Seat seat);
  void take_over(Seat seat);

  /// For the end of the process: gives up the seat, and removes the file if no one else has one.
  void leave();

private:
  struct Table;

  Ledger(Table* table, std::string path, std::pair<dev_t, ino_t> identity);

  Seat take_seat(int descriptor);
  [[nodiscard]] bool is_ours(int descriptor) const;
  [[nodiscard]] int reopen() const;
  [[nodiscard]] std::uint64_t claimed() const;

  Table* m_table;
  std::string m_path; ///< Empty if alone.
  std::pair<dev_t, ino_t> m_identity;
  Seat m_seat;
};

} // namespace jitstash::memory
