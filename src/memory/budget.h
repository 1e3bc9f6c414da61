#pragma once

#include "memory/budget_watcher.h"
#include "memory/queues.h"
#include "memory/shared_chunks.h"
#include "memory/shared_claims.h"
#include "os/memory_counters.h"

namespace jitstash::memory {

/// Keeps all stores of this process within its part of the worker group's limit.
///
/// What the stores hold never exceeds the claim in the claim table, and the claim follows the
/// share: what the shared chunks leave of the limit, divided by the members. Chunks and stores can
/// each have half of the limit, and what the other does not need. It takes no lock; the front end
/// gives one thread at a time the budget and all its stores.
class Budget {
public:
  /// `on_change` runs on a thread of its own. It is to take the front end's lock and call
  /// shrink_to_share().
  Budget(SharedClaims claims, std::function<void()> on_change);

  [[nodiscard]] std::uint64_t usage() const { return m_queues.bytes(); }
  /// Returns that with this process's part of the shared chunks, which all members have alike.
  std::uint64_t usage_with_chunks();
  [[nodiscard]] std::uint64_t limit() const { return m_claims.limit(); }

  /// Sets the limit of the whole worker group, and waits briefly for the others to shrink.
  void set_limit(std::uint64_t bytes, Released& released);
  /// Shrinks to the present share.
  void shrink_to_share(Released& released);

  /// Shrinks to the share that will hold with the child. Afterwards the parent hands the row
  /// over, and calls watch().
  [[nodiscard]] SharedClaims::ClaimRow before_fork(Released& released);
  /// Keeps as much of what the child inherits as it can claim. There is no row if another thread
  /// made the budget while the fork was under way.
  void after_fork_in_child(std::optional<SharedClaims::ClaimRow> reserved, Released& released);

  /// Starts the thread for `on_change`, if there is a claim to give up.
  void watch();
  /// From now on, `on_change` is not called anew.
  void stop_watching();
  /// Gives this process's share to the others. Call it when the process ends.
  void leave();

  SharedChunks& chunks() { return m_chunks; }
  /// Has the stores of all members make room for a chunk, as far as the chunks are due it.
  void make_room_for_chunk(std::uint64_t size, Released& released);
  /// Call one of these after chunks were stored, or dropped.
  void note_more_chunks() { tell_others_of_usage(); }
  void note_fewer_chunks();

  MemoryCounters& counters() { return m_counters; }

private:
  friend class Store;

  /// Claims what it can for `size` more bytes. Returns false if they would not fit even alone.
  bool make_room(std::uint64_t size, Released& released);
  /// Frees the rows of members that have ended, and shrinks if the share has changed.
  void catch_up(std::uint64_t bytes_to_store, Released& released);
  /// Gives back a claim that is far above the usage, since the chunks could use it.
  void lower_claim();
  /// Claims room for what is stored and `extra` bytes, up to the share.
  void raise_claim(std::uint64_t extra, Released& released);
  /// Keeps the peak up to date. Call it after the usage has changed.
  void note_usage();
  void tell_others_of_usage();
  template <class Done> void wait_for_others(Released& released, const Done& done);

  SharedClaims m_claims;
  MemoryCounters m_counters;
  SharedChunks m_chunks{m_claims, m_counters};
  MemoryUse* m_use = &m_counters.budget().use;
  std::uint64_t m_told_usage = 0;
  Queues m_queues{Scope::budget};
  std::uint64_t m_stores = 0;
  std::uint32_t m_epoch = 0; ///< The share was worked out in this epoch.
  std::uint64_t m_share = 0;
  std::uint64_t m_claim = 0;
  bool m_has_other_members = false;
  std::uint64_t m_stored_since_reap = 0;
  std::optional<std::uint32_t> m_gave_up_in; ///< In this epoch, waiting has led to nothing.
  bool m_may_watch = true;
  BudgetWatcher m_watcher; ///< It is last, so that its thread ends first.
};

/// Gives freed pages back to the system after the budget has shrunk. malloc would keep them, and
/// each forked worker would then have its own copy.
void return_freed_memory(const Released& freed);

} // namespace jitstash::memory
