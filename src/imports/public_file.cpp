#include "imports/public_file.h"

#include "os/files.h"
#include "util/bytes.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

namespace jitstash {

bool nfs4_acl_denies(std::string_view acl, mode_t permission) {
  // RFC 7530, section 6.2.1, has these numbers.
  constexpr std::uint32_t k_deny = 1;
  const std::uint32_t wanted = permission == S_IROTH ? 0x01 : 0x20;
  ByteReader in(acl);
  const auto word = [&] { return be32toh(htole32(in.number<std::uint32_t>())); };
  for (std::uint32_t left = word(); left > 0 && in.ok(); --left) {
    const std::uint32_t type = word();
    word(); // These are its flags.
    if ((word() & wanted) != 0 && type == k_deny) return true;
    in.bytes((std::size_t{word()} + 3) / 4 * 4);
  }
  return !in.ok();
}

bool PublicFiles::contains(const std::string& path) {
  const auto whole = unbound_path(path);
  return whole && all_can_enter(parent_of(*whole)) && grants_all(*whole, S_IROTH);
}

/// Returns a path that has no link, and passes all directories that a bind mount would skip.
std::optional<std::string> PublicFiles::unbound_path(const std::string& path) const {
  const auto file = m_top.open(path, O_PATH);
  if (!file) return std::nullopt;
  const dev_t device = file->status().value_or(FileStatus{}).identity.first;
  std::string real =
      m_top.link_target(fmt::format("/proc/self/fd/{}", file->descriptor().value_or(-1)))
          .value_or("");
  const Mount* holder = mount_holding(m_mounts, real);
  if (holder == nullptr || holder->device != device || holder->is_image()) return std::nullopt;
  // NFS shows each mount as a whole file system, so a container's binds cannot be told from others.
  if (holder->is_nfs() && std::ranges::any_of(m_mounts, [](const Mount& mount) {
        return mount.point == "/" && mount.is_image();
      })) {
    return std::nullopt;
  }
  if (holder->root == "/") return real;
  const auto whole = std::ranges::find_if(
      m_mounts, [&](const Mount& mount) { return mount.device == device && mount.root == "/"; });
  if (whole == m_mounts.end()) return std::nullopt;
  return tidy_path(whole->point + holder->root + '/' + real.substr(holder->point.size()));
}

bool PublicFiles::all_can_enter(const std::string& directory) {
  if (directory.empty()) return true;
  if (const auto known = m_enterable.find(directory); known != m_enterable.end()) {
    return known->second;
  }
  const bool can = all_can_enter(parent_of(directory)) && grants_all(directory, S_IXOTH);
  return m_enterable[directory] = can;
}

bool PublicFiles::grants_all(const std::string& path, mode_t permission) const {
  const mode_t of_group_and_others = permission | (permission << 3);
  const auto status = m_top.status(path);
  if (!status || (status->mode & of_group_and_others) != of_group_and_others) return false;
  // An entry of a POSIX ACL can give a named user less than the others have.
  const auto posix = m_top.attribute(path, "system.posix_acl_access");
  const auto nfs4 = m_top.attribute(path, "system.nfs4_acl");
  return posix && posix->empty() && nfs4 && (nfs4->empty() || !nfs4_acl_denies(*nfs4, permission));
}

} // namespace jitstash
