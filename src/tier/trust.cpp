#include "tier/trust.h"

#include "os/accounts.h"
#include "util/mutex.h"
#include "util/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {

namespace {

constexpr Owner k_rule_bit = 0x80000000;
constexpr Duration k_account_lookup_timeout = std::chrono::seconds(3);

Owner owner_for_rule(std::string_view kind, std::string_view name) {
  return static_cast<Owner>(digest_of_parts({kind, name}).low) | k_rule_bit;
}

} // namespace

Owner owner_for_group(gid_t group) { return owner_for_rule("group", std::to_string(group)); }

std::optional<bool> is_member(uid_t user, gid_t group) {
  static auto* const known PT_GUARDED_BY(g_process_mutex) =
      new std::map<std::pair<uid_t, gid_t>, std::optional<bool>>;
  if (const MutexLock lock(g_process_mutex); known->contains({user, group})) {
    return known->at({user, group});
  }
  const auto answer =
      AbandonableTask<std::optional<bool>>(
          "the user database",
          [user, group] {
            const auto account = Account::of(user);
            return account ? std::optional(account->is_member_of(group)) : std::nullopt;
          })
          .await(deadline_in(k_account_lookup_timeout))
          .value_or(false);
  const MutexLock lock(g_process_mutex);
  return (*known)[{user, group}] = answer;
}

Owner owner_for_tier(const std::string& path) { return owner_for_rule("path", path); }

std::string describe_owner(Owner owner) {
  if (const auto account = Account::of(owner)) return account->name;
  return (owner & k_rule_bit) != 0 ? "users admitted by path: or group:"
                                   : fmt::format("uid {}", owner);
}

bool Trust::admits_by_default(uid_t owner) const {
  return owner != k_nobody && (owner == self || owner == 0 || owner == install_owner);
}

bool Trust::admits_all(const Owners& owners) const {
  return std::ranges::all_of(owners, [this](Owner owner) {
    const auto by_group = [owner](gid_t group) {
      return owner == owner_for_group(group) || is_member(owner, group).value_or(false);
    };
    return owner != k_nobody &&
           (admits_by_default(owner) || wider.everyone || wider.users.contains(owner) ||
            std::ranges::count(wider.tiers, owner, owner_for_tier) > 0 ||
            std::ranges::any_of(wider.groups, by_group));
  });
}

std::string Trust::identity() const {
  std::string text = wider.everyone ? " everyone" : "";
  for (const uid_t user : wider.users) text += fmt::format(" user:{}", user);
  for (const gid_t group : wider.groups) text += fmt::format(" group:{}", group);
  for (const auto& tier : wider.tiers) text += fmt::format(" path:{}", digest(tier).hex());
  return text;
}

} // namespace jitstash
