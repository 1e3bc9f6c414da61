#pragma once

#include "config/settings.h"
#include "pack/pack_writer.h"
#include "tier/leftovers.h"
#include "tier/pack_ref.h"

#include <memory>

namespace jitstash {

// These classes change a tier. As with Tier, any call may block for ever.

/// Says which tiers may be written, and how a missing one is made.
struct WritePolicy {
  bool even_promoted = false;
  TierAccess create{};
  /// It refuses another user's directory. Anyone can take a name in /var/tmp first, and read what
  /// we store.
  bool only_own = false;
  bool create_readable = false; ///< A missing tier is made readable by all, whatever `create` says.

  /// Returns the policy for a command that names the tier.
  static WritePolicy named() { return {true}; }
  /// Returns the policy for a job with these settings.
  static WritePolicy of(const Settings& settings);
};

/// A Claim is the right to tidy up, which ends when this object is destroyed. A claim only saves
/// work: nothing is lost if two nodes both get it.
class Claim {
public:
  virtual ~Claim() = default;
};

/// A TierSection is a part of a tier that one user writes. It must outlive the claims and sinks
/// that it returns.
class TierSection {
public:
  virtual ~TierSection() = default;

  /// Returns the section's name in messages.
  [[nodiscard]] virtual const std::string& path() const = 0;
  /// Returns the time of the clock that dates what is written here. It costs a write.
  [[nodiscard]] virtual Result<Time> server_time() const = 0;
  /// Returns null if another node has had the claim for less than `lifetime`. `now` is the server's
  /// time.
  [[nodiscard]] virtual Result<std::unique_ptr<Claim>> claim(Time now, Duration lifetime) const = 0;
};

/// Writes a pack that no reader sees yet. It is removed unless commit() succeeds.
class PackSink : public Sink {
public:
  /// Does what sync() does, and frees the memory that this node holds for what was written.
  [[nodiscard]] virtual Result<void> sync_and_uncache() const { return sync(); }
  /// Makes the pack durable, and then visible as a whole.
  [[nodiscard]] virtual Result<PackRef> commit() = 0;
};

struct StoredPack {
  PackRef ref;
  Index index;
};

/// Writes this user's packs of one namespace. Any number of nodes may write there at once, since
/// each writes a pack of its own.
class TierWriter : public TierSection {
public:
  struct Contents {
    std::vector<PackRef> packs; ///< Only this user can have written these.
    std::vector<Leftover> leftovers;
  };

  /// Returns whether no other user can read the tier.
  [[nodiscard]] virtual bool is_private() const = 0;

  /// Begins a pack. `name` has 32 hex digits. Of the nodes that ask for one name, one writes, and
  /// the others get null.
  [[nodiscard]] virtual Result<std::unique_ptr<PackSink>> begin(const std::string& name) const = 0;
  /// Writes a whole pack with what `fill` adds. Returns nothing if begin() gives null.
  [[nodiscard]] Result<std::optional<StoredPack>>
  store(const std::string& name, const std::function<Result<void>(PackWriter&)>& fill) const;

  [[nodiscard]] virtual Result<Contents> list() const = 0;
  /// Opens a pack whose entries are to be written again as this user's. Fails with `untrusted` if
  /// anyone else could have written what was opened.
  [[nodiscard]] virtual Result<std::unique_ptr<const Source>> open(const PackRef& pack) const = 0;
  [[nodiscard]] virtual Result<void> remove(const PackRef& pack) const = 0;
};

/// Holds one user's usage records. They are small files with names, whose content the tier does not
/// know.
class UsageStore : public TierSection {
public:
  /// This makes a record's bytes. It is told how far the server's clock is ahead of this node's.
  using Content = std::function<Result<std::string>(Duration server_ahead)>;

  /// Returns the names in order. Not all need be those of records.
  [[nodiscard]] virtual Result<std::vector<std::string>> list() const = 0;
  /// Fails with `damaged` if the record has over `limit` bytes.
  [[nodiscard]] virtual Result<std::string> read(const std::string& name,
                                                 std::uint64_t limit) const = 0;
  /// Creates or replaces a record. Readers see the old one or the new one, and never a part.
  [[nodiscard]] virtual Result<void> write(const std::string& name,
                                           const Content& content) const = 0;
  [[nodiscard]] virtual Result<void> remove(const std::string& name) const = 0;
};

} // namespace jitstash
