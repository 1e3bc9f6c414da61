#include "os/accounts.h"

#include "util/bytes.h"
#include "util/quantity.h"

#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

namespace jitstash {
namespace {

/// Calls a function such as getpwnam_r with a buffer that is large enough. A group's entry can be
/// large, since it lists the members.
template <class Entry, class Key, class Convert>
auto look_up(int (*function)(Key, Entry*, char*, std::size_t, Entry**), Key key,
             const Convert& convert) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4 * k_kib);
  while (function(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < 64 * k_mib) {
    buffer.resize(4 * buffer.size());
  }
  return found == nullptr ? std::nullopt : std::optional(convert(entry));
}

Account to_account(const passwd& entry) {
  return {entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir};
}

std::optional<std::uint32_t> whole_number(const std::string& text) {
  const auto number = leading_number<std::uint32_t>(text);
  return std::to_string(number) == text ? std::optional(number) : std::nullopt;
}

} // namespace

std::optional<Account> Account::of(uid_t user) { return look_up(getpwuid_r, user, to_account); }

std::optional<Account> Account::named(const std::string& name) {
  return look_up(getpwnam_r, name.c_str(), to_account);
}

bool Account::is_member_of(gid_t wanted) const {
  int count = 0;
  getgrouplist(name.c_str(), group, nullptr, &count);
  std::vector<gid_t> groups(static_cast<std::size_t>(count));
  if (getgrouplist(name.c_str(), group, groups.data(), &count) < 0) return group == wanted;
  groups.resize(static_cast<std::size_t>(count));
  return std::ranges::count(groups, wanted) > 0;
}

std::optional<uid_t> find_user(const std::string& name) {
  const auto account = Account::named(name);
  return account ? account->user : whole_number(name);
}

std::optional<gid_t> find_group(const std::string& name) {
  const auto id = look_up(getgrnam_r, name.c_str(), [](const group& one) { return one.gr_gid; });
  return id ? id : whole_number(name);
}

std::string user_name(uid_t user) {
  const auto account = Account::of(user);
  return account ? account->name : std::to_string(user);
}

} // namespace jitstash
