#pragma once

#include "tier/posix/posix_tier.h"

namespace jitstash {

/// Implements a read-only tier that is one bundle, as `jitstash export` writes it.
class ExportedTier final : public PosixTier {
public:
  using PosixTier::PosixTier;

  Result<TierDescription> describe() const override;
  Result<Listing> list(std::string_view namespace_name) const override;

private:
  std::shared_ptr<const Tier> with_trust(Trust trust) const override;
  Result<File> open_file(const PackRef& pack) const override;
  std::string path_of(const PackRef& /*pack*/) const override { return path(); }
  /// Opens the file if it is trusted, and describes it as it is now.
  Result<std::pair<File, PackRef>> open_bundle() const;
};

} // namespace jitstash
