#pragma once

#include "pack/pack.h"
#include "tier/tier_writer.h"
#include "util/progress.h"

#include <span>

namespace jitstash {

// What the commands that copy entries share. Like Tier's, these calls may block for ever.

/// Fails with `invalid` if there is no tier at that path, which is then likely a typo.
Result<void> check_is_tier(const Tier& tier);

/// The same tier, for a reader that runs nothing of it and so need not care who wrote it.
Tier trusting_all(const Tier& tier);

/// Opens a pack, and scans it whatever its size if its index is damaged.
Result<Pack> open_pack(const Tier& tier, const PackRef& ref);

/// Whether the caller's jitstash wrote the pack, and so may replace it.
bool is_own(const Tier& tier, const PackRef& ref);

/// Whether the problem may hide entries of these users. Others' directories hold none of theirs.
/// What the trust rule skips counts too.
bool hides_entries_of(const Tier& tier, const std::set<uid_t>& users, const Error& problem);

/// The packs by the name of their namespace's directory.
std::map<std::string, std::vector<PackRef>> by_directory(std::span<const PackRef> packs);

/// Streams each wanted id's best sound record to `take`, and holds one record in memory.
class EntryCopier {
public:
  /// Returns false to be given another record of that id, if there is one.
  using Take = std::function<Result<bool>(const PackRef&, const Record&)>;

  EntryCopier(Progress& progress, std::function<bool(const Digest&)> wanted, Take take)
      : m_progress(&progress), m_wanted(std::move(wanted)), m_take(std::move(take)) {}

  /// Returns the packs that were read without an I/O error. Fails only if `take` does. An id that
  /// an earlier call took is not taken again.
  Result<std::vector<PackRef>> copy(const Tier& tier, std::span<const PackRef> packs);

  /// Why the other packs could not be read. A pack that has vanished is `missing`.
  [[nodiscard]] const std::vector<Error>& problems() const { return m_problems; }
  /// The packs that were read, but have lost entries which no other of them had.
  [[nodiscard]] const std::vector<Error>& damage() const { return m_damage; }

private:
  Progress* m_progress;
  std::function<bool(const Digest&)> m_wanted;
  Take m_take;
  std::set<Digest> m_taken;
  std::set<Digest> m_passed_over; ///< These were sound, and not taken.
  std::vector<Error> m_damage;
  std::vector<Error> m_problems;
};

/// Writes any number of records into as few packs as can still be scanned after damage.
class PackSeries {
public:
  explicit PackSeries(TierWriter writer) : m_writer(std::move(writer)) {}
  PackSeries(PackSeries&&) = delete;

  [[nodiscard]] Result<void> add(const Record& record);
  [[nodiscard]] Result<void> finish();

private:
  TierWriter m_writer;
  std::unique_ptr<UnfinishedPack> m_unfinished;
};

/// Replaces own packs of one directory by packs of their sound entries that are to `stay`. The new
/// ones appear before the old ones go, so nothing is lost to a kill or to a job that reads or
/// merges. Fails with `timeout`, and changes little or nothing, once the deadline has passed.
Result<void> rewrite(const Tier& tier, const std::string& directory, std::span<const PackRef> packs,
                     const std::function<bool(const Digest&)>& stay, Progress& progress,
                     Deadline deadline = Deadline::max());

} // namespace jitstash
