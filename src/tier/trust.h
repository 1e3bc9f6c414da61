#pragma once

#include "config/settings.h"
#include "os/accounts.h"
#include "pack/record.h"

#include <optional>

namespace jitstash {

/// Says whose packs this process runs. Cached code runs as the reader, so the reader decides.
struct Trust {
  uid_t self = 0;
  uid_t install_owner = 0;
  WiderTrust wider{};

  /// Returns true for this user, root and the owner of the install.
  [[nodiscard]] bool admits_by_default(uid_t owner) const;
  /// Returns whether code of these extra owners may run, whichever tier it lies in.
  [[nodiscard]] bool admits_all(const Owners& owners) const;
  /// Returns a text that is the same for equal settings, and empty for the default.
  [[nodiscard]] std::string identity() const;
};

/// Where a file's owner says nothing, a record names the rule that admitted its code. These two
/// return an extra owner for such a rule, which no real uid is likely to equal.
Owner owner_for_tier(const std::string& path);
Owner owner_for_group(gid_t group);

/// Returns nothing if the user has no account here, and false if the user database hangs. Answers
/// are remembered, since each may cost a request.
std::optional<bool> is_member(uid_t user, gid_t group);

/// Returns text such as "alice" or "uid 1001", or for a rule "users admitted by path: or group:".
std::string describe_owner(Owner owner);

} // namespace jitstash
