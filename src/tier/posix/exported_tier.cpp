#include "tier/posix/exported_tier.h"

#include "os/files.h"
#include "tier/posix/tier_trust.h"

namespace jitstash {

std::shared_ptr<const Tier> ExportedTier::with_trust(Trust trust) const {
  return std::make_shared<const ExportedTier>(file_system(), path(), std::move(trust));
}

Result<TierDescription> ExportedTier::describe() const {
  using Kind = TierDescription::Kind;
  const bool is_missing = failed_as(file_system().top().status(path()), ErrorKind::missing);
  return TierDescription{.kind = is_missing ? Kind::missing : Kind::exported_file,
                         .storage = TRY(TRY(nearest_parent()).volume()).type};
}

Result<std::pair<File, PackRef>> ExportedTier::open_bundle() const {
  const File holder = TRY(file_system().top().directory(parent_of(path()), Links::follow));
  File file = TRY(holder.open_to_read(path().substr(path().rfind('/') + 1), Links::follow));
  const FileStatus status = TRY(file.status());
  const Owner extra_owner = TRY(TierTrust(trust(), path(), holder).admit_pack(status, path()));
  return std::pair(std::move(file),
                   PackRef{{}, status.size, status.modified, status.owner, extra_owner});
}

Result<Listing> ExportedTier::list(std::string_view /*namespace_name*/) const {
  return list_with_retry([this]() -> Result<Listing> {
    auto bundle = open_bundle();
    if (failed_as(bundle, ErrorKind::untrusted)) return Listing{{}, {bundle.error()}};
    if (!bundle) return Failure(bundle.error());
    return Listing{{bundle->second}, {}};
  });
}

Result<File> ExportedTier::open_file(const PackRef& pack) const {
  auto [file, now] = TRY(open_bundle());
  if (now != pack) return replaced();
  return std::move(file);
}

} // namespace jitstash
