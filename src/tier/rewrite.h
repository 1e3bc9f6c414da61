#pragma once

#include "pack/pack.h"
#include "tier/tier.h"
#include "util/digest_set.h"
#include "util/progress.h"
#include "util/quantity.h"

#include <span>

namespace jitstash {

// All copying of entries between packs goes through this file. As with Tier, any call may block for
// ever.

/// Opens a pack. If its index is damaged, it is scanned unless it is over `largest_to_scan`.
template <class TierOrWriter>
Result<Pack> open_pack(const TierOrWriter& place, const PackRef& ref,
                       std::uint64_t largest_to_scan = k_unlimited) {
  return Pack::open(TRY(place.open(ref)), largest_to_scan);
}

std::map<std::string, std::vector<PackRef>> by_namespace(std::span<const PackRef> packs);

/// Streams each wanted id's best sound record to `take`, and holds one record in memory.
class EntryCopier {
public:
  /// It returns false to be given another record of that id, if there is one.
  using Take = std::function<Result<bool>(const PackRef&, const Record&)>;

  EntryCopier(Progress& progress, std::function<bool(const Digest&)> wanted, Take take)
      : m_progress(&progress), m_wanted(std::move(wanted)), m_take(std::move(take)) {}

  /// Returns the packs that were read without an I/O error. Fails only if `take` does. An id that
  /// an earlier call took is not taken again.
  template <class TierOrWriter>
  Result<std::vector<PackRef>> copy(const TierOrWriter& place, std::span<const PackRef> packs,
                                    std::uint64_t largest_to_scan = k_unlimited) {
    return copy_with([&](const PackRef& ref) { return open_pack(place, ref, largest_to_scan); },
                     packs);
  }

  /// Returns why the other packs could not be read. A pack that has vanished is `missing`.
  [[nodiscard]] const std::vector<Error>& problems() const { return m_problems; }
  /// Returns the packs that were read, but have lost entries which no other of them had.
  [[nodiscard]] const std::vector<Error>& damage() const { return m_damage; }

private:
  Result<std::vector<PackRef>> copy_with(const std::function<Result<Pack>(const PackRef&)>& open,
                                         std::span<const PackRef> packs);

  Progress* m_progress;
  std::function<bool(const Digest&)> m_wanted;
  Take m_take;
  DigestSet m_taken;
  DigestSet m_passed_over; ///< These records were sound, and were not taken.
  std::vector<Error> m_damage;
  std::vector<Error> m_problems;
};

/// Writes any number of records into as few packs as can still be scanned after damage.
class PackSeries {
public:
  /// `writer` must outlive this object. Writing fails with `timeout` past the deadline.
  explicit PackSeries(const TierWriter& writer, Deadline deadline = Deadline::max())
      : m_writer(&writer), m_deadline(deadline) {}
  PackSeries(PackSeries&&) = delete;

  [[nodiscard]] Result<void> add(const Record& record);
  [[nodiscard]] Result<void> finish();

private:
  const TierWriter* m_writer;
  Deadline m_deadline;
  std::unique_ptr<PackSink> m_sink; ///< It is null between packs.
  std::optional<PackWriter> m_pack;
  std::uint64_t m_cached_bytes = 0; ///< They were added since the page cache was last freed.
};

/// Replaces packs of this user's by packs of those sound entries that are to `stay`. The new ones
/// appear before the old ones go, so nothing is lost to a kill or to a job that reads or merges.
/// Once the deadline has passed, it fails with `timeout` and removes no pack.
Result<void> rewrite(const TierWriter& writer, std::span<const PackRef> packs,
                     const std::function<bool(const Digest&)>& stay, Progress& progress,
                     Deadline deadline = Deadline::max());

} // namespace jitstash
