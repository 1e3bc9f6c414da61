#include "tier/trust.h"

#include <fmt/format.h>

namespace jitstash {

bool TierTrust::admits_anywhere(uid_t owner) const {
  return owner != k_nobody &&
         (owner == m_trust.self || owner == 0 || owner == m_trust.install_owner);
}

Result<uid_t> TierTrust::rightful_owner() const {
  FileStatus below = TRY(m_root->status());
  const uid_t owner = below.owner;
  const auto is_safe = [&](const FileStatus& status) {
    return !status.others_can_write() && (status.owner == owner || admits_anywhere(status.owner));
  };
  const auto exposed = [&] {
    return fail(ErrorKind::untrusted, m_root->path(), "others can write a directory above it");
  };

  // Both the directories that the tier really lies in, and those that its path names, count:
  // a link in /tmp can lead to a well-kept directory of anyone's.
  for (File above = TRY(m_root->directory(".."));; above = TRY(above.directory(".."))) {
    const FileStatus status = TRY(above.status());
    if (status.identity == below.identity) break;
    if (!is_safe(status)) return exposed();
    below = status;
  }
  const File top = m_root->file_system().top();
  const std::string& path = m_root->path();
  for (auto slash = path.find('/', 1); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    const FileStatus status = TRY(top.status(path.substr(0, slash) + "/."));
    if (!is_safe(status)) return exposed();
  }
  return owner;
}

bool TierTrust::admits(uid_t owner) {
  if (owner == k_nobody) return false;
  if (admits_anywhere(owner)) return true;
  if (!m_tier_owner) m_tier_owner = rightful_owner();
  return m_tier_owner->has_value() && m_tier_owner->value() == owner;
}

Result<void> TierTrust::check_pack(const FileStatus& status, const std::string& path) {
  if (!status.is_file()) return fail(ErrorKind::untrusted, path, "it is not a plain file");
  if (!admits(status.owner)) {
    return fail(ErrorKind::untrusted, path, fmt::format("it belongs to uid {}", status.owner));
  }
  if (status.others_can_write()) {
    return fail(ErrorKind::untrusted, path, "others than its owner can write it");
  }
  return {};
}

} // namespace jitstash
