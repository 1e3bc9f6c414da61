#pragma once

#include "tier/tier_writer.h"
#include "tier/trust.h"

namespace jitstash {

struct Listing {
  std::vector<PackRef> packs;
  std::vector<Error> skipped; ///< These packs and directories are untrusted or unreadable.
};

/// Says what is at a tier's location now.
struct TierDescription {
  enum class Kind : std::uint8_t { missing, directory, exported_file };

  Kind kind = Kind::missing;
  bool is_promoted = false;
  /// Two tiers are the same directory if this is equal and not empty.
  std::string identity{};
  std::string storage{}; ///< This is the type of file system, such as "lustre".
};

/// A Tier holds packs on storage that may be shared, purged at any time, or hung. open_tier()
/// gives one. It is thread-safe. Any virtual call may block for ever, so a job makes it within an
/// AbandonableTask.
///
/// Readers take no lock. A pack never changes once it is visible; it can only vanish.
///
/// A tier that is read-only overrides only the pure functions. The others then find nothing of
/// this user's, and refuse to write. tests/unit/tier/contract_test.cpp holds what all must do.
class Tier {
public:
  Tier(std::string path, Trust trust) : m_path(std::move(path)), m_trust(std::move(trust)) {}
  Tier(const Tier&) = delete;
  Tier& operator=(const Tier&) = delete;
  virtual ~Tier() = default;

  [[nodiscard]] const std::string& path() const { return m_path; }
  [[nodiscard]] const Trust& trust() const { return m_trust; }
  /// Returns the same tier for a reader that runs none of its code, and so accepts any owner.
  [[nodiscard]] std::shared_ptr<const Tier> trusting_all() const;

  [[nodiscard]] virtual Result<TierDescription> describe() const = 0;
  /// Fails with `invalid` if no tier is or was at the location, which then is likely a typo.
  [[nodiscard]] virtual Result<void> check_is_tier() const { return {}; }
  /// Returns this node's time. It may differ from TierSection::server_time().
  [[nodiscard]] virtual Time local_time() const = 0;

  // Reading

  /// Returns the trusted packs that may hold a namespace, or all if `namespace_name` is empty. A
  /// missing tier has none.
  [[nodiscard]] virtual Result<Listing> list(std::string_view namespace_name) const = 0;
  /// Opens a pack, and applies the trust rule again to what was opened. The error is a race if the
  /// pack has vanished or was replaced since the listing.
  [[nodiscard]] virtual Result<std::unique_ptr<const Source>> open(const PackRef& pack) const = 0;
  /// Does what open() does, but the pack stays open, so that further calls cost no metadata
  /// operation. Processes that name the same `node`, and so have the same trust, open it once
  /// between them.
  [[nodiscard]] virtual Result<std::shared_ptr<const Source>>
  keep_open(const PackRef& pack, std::string_view node) const = 0;
  /// Returns the extra owners that code inherits if it is compiled after this record was loaded.
  /// Returns nothing if the record holds code that is not trusted. It does no I/O on the tier.
  [[nodiscard]] std::optional<Owners> admit(const PackRef& pack, const Record& record) const;
  /// Returns whether a problem from a listing or a read may hide entries of these users.
  [[nodiscard]] virtual bool may_hide_entries_of(const std::set<uid_t>& users,
                                                 const Error& problem) const;

  // Writing

  /// Makes whatever is missing, the tier itself included. The error is a refusal if this user
  /// cannot write there.
  [[nodiscard]] virtual Result<std::unique_ptr<const TierWriter>>
  open_writer(std::string_view namespace_name, const WritePolicy& policy) const;
  /// Finds out whether a job could write, and leaves nothing behind.
  [[nodiscard]] virtual Result<void> try_writing(const WritePolicy& policy) const;
  /// Returns the packs in this user's part of the tier. Its cost does not grow with other users.
  [[nodiscard]] virtual Result<Listing> list_own() const { return Listing{}; }
  /// Returns whether this user's jitstash wrote the pack, and so may replace it.
  [[nodiscard]] virtual bool is_own(const PackRef& /*pack*/) const { return false; }
  /// Deletes any user's pack whole, which only root can do for others.
  [[nodiscard]] virtual Result<void> remove(const PackRef& /*pack*/) const {
    return refuse_writing();
  }
  /// Returns this user's leftovers in all namespaces, as far as they can be listed.
  [[nodiscard]] virtual std::vector<Leftover> list_leftovers() const { return {}; }
  /// From now on, jobs write here only if their WritePolicy says `even_promoted`.
  [[nodiscard]] virtual Result<void> mark_promoted() const { return refuse_writing(); }

  // Usage records

  /// Returns the users who may have usage records.
  [[nodiscard]] virtual Result<std::vector<uid_t>> list_users() const { return {}; }
  /// Opens a user's records and makes nothing. Fails with `missing` if the user has none.
  [[nodiscard]] virtual Result<std::unique_ptr<const UsageStore>> open_usage_of(uid_t user) const;
  /// Opens this user's records for writing, in the way of open_writer().
  [[nodiscard]] virtual Result<std::unique_ptr<const UsageStore>>
  open_own_usage(const WritePolicy& policy) const;
  /// Returns the bytes that this user's records take.
  [[nodiscard]] virtual std::uint64_t own_usage_size() const { return 0; }

private:
  [[nodiscard]] virtual std::shared_ptr<const Tier> with_trust(Trust trust) const = 0;
  [[nodiscard]] Failure refuse_writing() const;

  std::string m_path;
  Trust m_trust;
};

/// Returns how long reading `bytes` may take. `timeout` is meant for one fetch of the usual size.
Duration time_to_read(std::uint64_t bytes, Duration timeout);

} // namespace jitstash
