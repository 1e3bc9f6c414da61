#pragma once

#include "base/file_system.h"

#include <optional>

namespace jitstash {

/// Stands for every squashed or unmapped user.
constexpr uid_t k_nobody = 65534;

/// Whose packs this process runs. Cached code runs as the reader, so the reader decides.
struct Trust {
  uid_t self = 0;
  uid_t install_owner = 0;
};

/// The trust rule applied to one tier. It looks at the tier's owner only when that matters.
class TierTrust {
public:
  /// `root` must outlive this object.
  TierTrust(Trust trust, const File& root) : m_trust(trust), m_root(&root) {}

  /// This user, root, the owner of the install, and the tier's owner unless others could have
  /// put the tier there. Never 65534, which stands for every squashed or unmapped user.
  bool admits(uid_t owner);

  /// Fails with `untrusted` unless this is a plain file that only an admitted owner can write.
  Result<void> check_pack(const FileStatus& status, const std::string& path);

private:
  [[nodiscard]] bool admits_anywhere(uid_t owner) const;
  [[nodiscard]] Result<uid_t> rightful_owner() const;

  Trust m_trust;
  const File* m_root;
  std::optional<Result<uid_t>> m_tier_owner;
};

} // namespace jitstash
