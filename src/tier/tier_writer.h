#pragma once

#include "pack/pack_writer.h"
#include "tier/tier.h"

#include <functional>
#include <optional>

namespace jitstash {

struct StoredPack {
  PackRef ref;
  Index index;
};

/// This user's directory for one namespace in a tier. Like Tier's, any call may block for ever.
///
/// Any number of nodes may write at once. Each writes a file of its own, which gets its final
/// name when it is complete. Claims only save work: nothing is lost if two nodes both win one.
class TierWriter {
public:
  /// Makes whatever is missing, the tier itself included (mode 0700). Fails with `read_only` if
  /// this user cannot write there.
  static Result<TierWriter> open(const Tier& tier, std::string_view space);

  /// Writes the pack `name` with what `fill` adds. The name is the claim: of the nodes that ask
  /// for it, one writes, and the others get nullopt.
  [[nodiscard]] Result<std::optional<StoredPack>>
  store(const std::string& name, const std::function<Result<void>(PackWriter&)>& fill) const;

  /// Removes what dead writers left, and merges packs if there are too many or `damaged` names
  /// some. `now` is the file server's time, and a merge claim lapses after `patience`.
  [[nodiscard]] Result<void> compact(const std::vector<PackRef>& damaged, Time now,
                                     Duration patience) const;

private:
  TierWriter(File directory, std::string prefix, uid_t self)
      : m_directory(std::move(directory)), m_prefix(std::move(prefix)), m_self(self) {}

  static Result<TierWriter> open_as_cached(const Tier& tier, const std::string& space);
  [[nodiscard]] bool is_own_pack(const FileStatus& status) const;
  [[nodiscard]] Result<std::vector<std::string>> choose_inputs(const std::vector<PackRef>& damaged,
                                                               Time now) const;
  [[nodiscard]] Result<void> merge_packs(const std::vector<std::string>& names) const;

  File m_directory;
  std::string m_prefix; ///< "<user>/<namespace>/"
  uid_t m_self;
};

} // namespace jitstash
