#pragma once

#include "os/files.h"
#include "pack/pack_writer.h"
#include "tier/tier.h"

#include <functional>
#include <optional>

namespace jitstash {

constexpr std::string_view k_unfinished_suffix = ".tmp";
constexpr const char* k_claim = "merge.claim";

/// Whether jitstash wrote a file of this name, and so may delete it.
bool is_ours(std::string_view name, std::string_view suffix);

struct StoredPack {
  PackRef ref;
  Index index;
};

/// Which tiers may be written, and how a missing one is made.
struct WritePolicy {
  bool even_promoted = false;
  TierAccess create{};
  bool only_own = false; ///< Anyone can take a name in /var/tmp first, and read what we store.

  /// For a command that names the tier.
  static WritePolicy named() { return {true}; }
  /// For a job with these settings.
  static WritePolicy of(const Settings& settings);
};

/// A pack under its temporary name. It is removed unless commit() succeeds.
class UnfinishedPack {
public:
  UnfinishedPack(AtomicFile unfinished, std::string path, uid_t self)
      : m_unfinished(std::move(unfinished)), m_writer(m_unfinished.file()), m_path(std::move(path)),
        m_self(self) {}
  UnfinishedPack(UnfinishedPack&&) = delete;

  PackWriter& writer() { return m_writer; }
  [[nodiscard]] Result<StoredPack> commit();

private:
  AtomicFile m_unfinished;
  PackWriter m_writer;
  std::string m_path; ///< As in PackRef.
  uid_t m_self;
};

/// This user's directory for one namespace in a tier. Like Tier's, any call may block for ever.
///
/// Any number of nodes may write at once. Each writes a file of its own, which gets its final
/// name when it is complete. Claims only save work: nothing is lost if two nodes both win one.
class TierWriter {
public:
  /// Makes whatever is missing, the tier itself included. The error is a refusal if this user
  /// cannot write there. `name` is the directory's, and so is escaped.
  static Result<TierWriter> open(const Tier& tier, const std::string& name, WritePolicy policy);

  [[nodiscard]] const File& directory() const { return m_directory; }

  /// Whether the tier's top directory keeps all other users out.
  [[nodiscard]] bool is_private() const { return m_is_private; }

  /// A file that all can read. Fails with `exists` if the name is taken.
  [[nodiscard]] Result<AtomicFile> create(const std::string& name) const;

  /// Begins the pack `name`. The name is the claim: of the nodes that ask for it, one writes, and
  /// the others get null. This object must stay in place meanwhile.
  [[nodiscard]] Result<std::unique_ptr<UnfinishedPack>> begin(const std::string& name) const;
  /// Writes a whole pack, with what `fill` adds.
  [[nodiscard]] Result<std::optional<StoredPack>>
  store(const std::string& name, const std::function<Result<void>(PackWriter&)>& fill) const;

  /// The directory's claim on tidying up, unless another node has had it for less than `lifetime`.
  /// `now` is the file server's time.
  [[nodiscard]] Result<std::optional<AtomicFile>> claim(Time now, Duration lifetime) const;

  /// Removes what dead writers left, and merges packs if there are too many or `damaged` names
  /// some. A merge that is not done by the deadline is dropped, which is no error.
  [[nodiscard]] Result<void> compact(const std::vector<PackRef>& damaged, Time now,
                                     Duration lifetime, Deadline deadline = Deadline::max()) const;

private:
  TierWriter(File directory, std::string prefix, uid_t self, bool is_private)
      : m_directory(std::move(directory)), m_prefix(std::move(prefix)), m_self(self),
        m_is_private(is_private) {}

  static Result<TierWriter> open_as_cached(const Tier& tier, const std::string& name,
                                           WritePolicy policy);
  [[nodiscard]] Result<std::vector<std::string>> choose_inputs(const std::vector<PackRef>& damaged,
                                                               Time now) const;
  [[nodiscard]] Result<void> merge_packs(const std::vector<std::string>& names,
                                         Deadline deadline) const;

  File m_directory;
  std::string m_prefix; ///< "<user>/<namespace>/"
  uid_t m_self;
  bool m_is_private;
};

} // namespace jitstash
