#pragma once

#include "os/mounts.h"

#include <map>

namespace jitstash {

/// Tells whether every user of this machine can read a file. What it cannot show counts as no: the
/// inside of an image, say, whose own file may be private. One thread at a time may use it.
class PublicFiles {
public:
  explicit PublicFiles(FileSystem& file_system)
      : m_top(file_system.top()), m_mounts(read_mounts(file_system)) {}

  [[nodiscard]] bool contains(const std::string& path);

private:
  [[nodiscard]] std::optional<std::string> unbound_path(const std::string& path) const;
  [[nodiscard]] bool all_can_enter(const std::string& directory);
  [[nodiscard]] bool grants_all(const std::string& path, mode_t permission) const;

  File m_top;
  std::vector<Mount> m_mounts;
  std::map<std::string, bool> m_enterable;
};

/// Returns whether an NFSv4 ACL, in its XDR form, denies anybody S_IROTH or S_IXOTH.
bool nfs4_acl_denies(std::string_view acl, mode_t permission);

} // namespace jitstash
