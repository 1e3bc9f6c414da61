#pragma once

#include "os/file_system.h"
#include "tier/trust.h"

namespace jitstash {

/// Applies the trust rule to the files of one tier. It looks at the tier's owner only when that
/// matters.
class TierTrust {
public:
  /// `root` is the tier's directory, or the one that holds it if it is a file. It and `trust` must
  /// outlive this object.
  TierTrust(const Trust& trust, std::string path, const File& root)
      : m_trust(&trust), m_path(std::move(path)), m_root(&root) {}

  /// Judges the owner of a file or directory. Returns k_no_owner if the default rule admits them,
  /// the extra owner that later entries inherit if a wider trust does, and nothing if no rule does.
  std::optional<Owner> admit(const FileStatus& status);
  /// Returns whether some rule could admit the user. It costs the file server nothing.
  [[nodiscard]] bool might_admit(uid_t user) const;
  /// Returns an error that says which setting would admit the owner.
  [[nodiscard]] Failure refusal(const FileStatus& status, const std::string& path) const;

  /// Does what admit() does, but also requires a plain file that only its owner can write. Fails
  /// with `untrusted`.
  Result<Owner> admit_pack(const FileStatus& status, const std::string& path);

private:
  [[nodiscard]] Result<uid_t> rightful_owner() const;
  [[nodiscard]] bool gives_its_group_to_anyone() const;

  const Trust* m_trust;
  std::string m_path;
  const File* m_root;
  std::optional<Result<uid_t>> m_tier_owner;
};

} // namespace jitstash
