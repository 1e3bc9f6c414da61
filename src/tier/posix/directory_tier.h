#pragma once

#include "tier/posix/posix_tier.h"

namespace jitstash {

/// Implements a tier that is a directory of packs, as layout.h shows it. No link below its top
/// directory is followed. If the path names a file, calls fail with `not_directory` for that path.
class DirectoryTier final : public PosixTier {
public:
  using PosixTier::PosixTier;

  Result<TierDescription> describe() const override;
  Result<void> check_is_tier() const override;
  Result<Listing> list(std::string_view namespace_name) const override;
  Result<std::unique_ptr<const TierWriter>> open_writer(std::string_view namespace_name,
                                                        const WritePolicy& policy) const override;
  Result<void> try_writing(const WritePolicy& policy) const override;
  Result<Listing> list_own() const override;
  Result<void> mark_promoted() const override;
  Result<std::vector<uid_t>> list_users() const override;
  Result<std::unique_ptr<const UsageStore>> open_usage_of(uid_t user) const override;
  Result<std::unique_ptr<const UsageStore>>
  open_own_usage(const WritePolicy& policy) const override;
  bool may_hide_entries_of(const std::set<uid_t>& users, const Error& problem) const override;
  bool is_own(const PackRef& pack) const override;
  Result<void> remove(const PackRef& pack) const override;
  std::vector<Leftover> list_leftovers() const override;
  std::uint64_t own_usage_size() const override;

private:
  struct OwnDirectory {
    File directory;
    bool tier_is_private;
  };

  std::shared_ptr<const Tier> with_trust(Trust trust) const override;
  Result<File> open_file(const PackRef& pack) const override;
  std::string path_of(const PackRef& pack) const override;

  Result<File> open_root() const;
  Result<File> open_user_directory(uid_t user) const;
  /// Opens v1/<uid>/`name`, and makes what is missing on the way.
  Result<OwnDirectory> ensure_own(const std::string& name, const WritePolicy& policy) const;
  Result<OwnDirectory> try_ensure_own(const std::string& name, const WritePolicy& policy) const;
  Result<void> check_may_write(const File& root, const WritePolicy& policy) const;
};

} // namespace jitstash
