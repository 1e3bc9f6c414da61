#pragma once

#include "config/settings.h"
#include "os/accounts.h"
#include "pack/record.h"

#include <optional>

namespace jitstash {

/// Whose packs this process runs. Cached code runs as the reader, so the reader decides.
struct Trust {
  uid_t self = 0;
  uid_t install_owner = 0;
  WiderTrust wider{};

  /// This user, root and the owner of the install.
  [[nodiscard]] bool admits_by_default(uid_t owner) const;
  /// Whether code of these further owners of a record may run, wherever it lies.
  [[nodiscard]] bool admits_all(const Owners& owners) const;
  /// The same for equal settings, and empty for the default.
  [[nodiscard]] std::string identity() const;
};

/// Where ownership says nothing, a record names the rule that admitted its code, as a further owner
/// that no real uid is likely to equal.
Owner owner_for_tier(const std::string& path);
Owner owner_for_group(gid_t group);

/// Returns nothing if the user has no account here, and false if the user database hangs. Answers
/// are remembered, since each may cost a request.
std::optional<bool> is_member(uid_t user, gid_t group);

/// "alice", "uid 1001", or for a rule "users admitted by path: or group:".
std::string describe_owner(Owner owner);

} // namespace jitstash
