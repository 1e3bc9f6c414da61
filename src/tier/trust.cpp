#include "tier/trust.h"

#include "os/accounts.h"
#include "tier/access.h"
#include "util/threads.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

namespace jitstash {

namespace {

constexpr Owner k_rule_bit = 0x80000000;
constexpr Duration k_account_lookup_timeout = std::chrono::seconds(3);

Owner owner_for_rule(std::string_view kind, std::string_view name) {
  return static_cast<Owner>(digest_of_parts({kind, name}).low) | k_rule_bit;
}

Owner owner_for_group(gid_t group) { return owner_for_rule("group", std::to_string(group)); }

/// Nothing if the user has no account here. The answers are kept, since each may cost a request.
std::optional<bool> is_member(uid_t user, gid_t group) {
  static auto* const known = new std::map<std::pair<uid_t, gid_t>, std::optional<bool>>;
  if (const auto lock = lock_process_state(); known->contains({user, group})) {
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
  const auto lock = lock_process_state();
  return (*known)[{user, group}] = answer;
}

} // namespace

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
