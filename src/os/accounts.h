#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace jitstash {

// These functions ask the system's user database. Compute nodes and containers often lack most of
// it.

/// This user id stands for every squashed or unmapped user.
constexpr uid_t k_nobody = 65534;

struct Account {
  std::string name;
  uid_t user = 0;
  gid_t group = 0;
  std::string home;

  static std::optional<Account> of(uid_t user);
  static std::optional<Account> named(const std::string& name);

  [[nodiscard]] bool is_member_of(gid_t wanted) const;
};

/// Both take a name, or else a number, which needs no account.
std::optional<uid_t> find_user(const std::string& name);
std::optional<gid_t> find_group(const std::string& name);

/// Returns the user's name, or the number if there is no account. find_user() takes either.
std::string user_name(uid_t user);

} // namespace jitstash
