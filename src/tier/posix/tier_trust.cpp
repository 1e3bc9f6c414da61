#include "tier/posix/tier_trust.h"

#include "os/accounts.h"
#include "tier/posix/layout.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

namespace jitstash {

Result<uid_t> TierTrust::rightful_owner() const {
  FileStatus below = TRY(m_root->status());
  const uid_t owner = below.owner;
  const auto is_safe = [&](const FileStatus& status) {
    return !status.others_can_write() &&
           (status.owner == owner || m_trust->admits_by_default(status.owner));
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

bool TierTrust::gives_its_group_to_anyone() const {
  constexpr mode_t k_open = S_ISGID | S_IWOTH;
  return std::ranges::any_of(std::array{".", k_format_directory}, [this](const char* name) {
    return (m_root->status(name).value_or(FileStatus{}).mode & k_open) == k_open;
  });
}

bool TierTrust::might_admit(uid_t user) const {
  const WiderTrust& wider = m_trust->wider;
  return m_trust->admits_by_default(user) || wider.everyone || wider.users.contains(user) ||
         !wider.groups.empty() || wider.tiers.contains(m_path) ||
         user == m_root->status().value_or(FileStatus{}).owner;
}

std::optional<Owner> TierTrust::admit(const FileStatus& status) {
  const uid_t owner = status.owner;
  if (m_trust->admits_by_default(owner)) return k_no_owner;
  if (owner != k_nobody) {
    if (!m_tier_owner) m_tier_owner = rightful_owner();
    if (*m_tier_owner == owner) return k_no_owner;
    if (m_trust->admits_all({owner})) return owner;
    // Compute nodes often know no other user. Then only a member can give a file to the group.
    if (m_trust->wider.groups.contains(status.group) &&
        !is_member(owner, status.group).has_value() && !gives_its_group_to_anyone()) {
      return owner_for_group(status.group);
    }
  }
  if (m_trust->wider.tiers.contains(m_path)) return owner_for_tier(m_path);
  return std::nullopt;
}

Failure TierTrust::refusal(const FileStatus& status, const std::string& path) const {
  const uid_t owner = status.owner;
  if (owner == k_nobody) {
    return fail(ErrorKind::untrusted, path,
                fmt::format("its owner is unknown here; JITSTASH_TRUST=path:{} admits it", m_path));
  }
  return fail(ErrorKind::untrusted, path,
              fmt::format("it belongs to {}; JITSTASH_TRUST=user:{} admits it",
                          describe_owner(owner), user_name(owner)));
}

Result<Owner> TierTrust::admit_pack(const FileStatus& status, const std::string& path) {
  if (!status.is_file()) return fail(ErrorKind::untrusted, path, "it is not a plain file");
  if (status.others_can_write()) {
    return fail(ErrorKind::untrusted, path,
                "others than its owner can write it; chmod go-w admits it");
  }
  if (const auto extra_owner = admit(status)) return *extra_owner;
  return refusal(status, path);
}

} // namespace jitstash
