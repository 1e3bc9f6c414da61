#include "tier/posix/directory_tier.h"

#include "os/files.h"
#include "tier/posix/access.h"
#include "tier/posix/list_packs.h"
#include "tier/posix/sections.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

namespace jitstash {
namespace {

/// Opens the directory that holds the pack, and follows no link on the way from the tier's `root`.
Result<File> directory_of(const PackRef& pack, const File& root) {
  File directory = TRY(root.directory(k_format_directory));
  for (const auto& name : split(parent_of(pack.path), '/'))
    directory = TRY(directory.directory(name));
  return directory;
}

} // namespace

std::shared_ptr<const Tier> DirectoryTier::with_trust(Trust trust) const {
  return std::make_shared<const DirectoryTier>(file_system(), path(), std::move(trust));
}

Result<File> DirectoryTier::open_root() const {
  return file_system().top().directory(path(), Links::follow);
}

Result<File> DirectoryTier::open_user_directory(uid_t user) const {
  const File root = TRY(open_root());
  return TRY(root.directory(k_format_directory)).directory_on_server(std::to_string(user));
}

Result<TierDescription> DirectoryTier::describe() const {
  auto opened = open_root();
  if (failed_as(opened, ErrorKind::missing))
    return TierDescription{.storage = TRY(TRY(nearest_parent()).volume()).type};
  const File root = TRY(std::move(opened));
  const auto [device, inode] = TRY(root.status()).identity;
  std::string storage = TRY(root.volume()).type;
  return TierDescription{TierDescription::Kind::directory, is_promoted(root),
                         fmt::format("{} {}", device, inode), std::move(storage)};
}

Result<void> DirectoryTier::check_is_tier() const {
  const auto root = open_root();
  const auto format = root.and_then([](const File& top) { return top.status(k_format_directory); });
  if (!failed_as(format, ErrorKind::missing)) return format.map([](const FileStatus&) {});
  // An empty directory is what a purge leaves.
  if (root && root->list().map([](const auto& names) { return names.empty(); }).value_or(false))
    return {};
  return fail(
      ErrorKind::invalid, path(),
      "there is no tier here; give a directory of JITSTASH_PATH, as \"jitstash ls\" shows them");
}

// Reading

Result<Listing> DirectoryTier::list(std::string_view namespace_name) const {
  return list_with_retry([&]() -> Result<Listing> {
    const File root = TRY(open_root());
    const File format = TRY(root.directory(k_format_directory));
    const auto users = TRY(format.list());
    return list_packs(format, users, namespace_name, {trust(), path(), root});
  });
}

std::string DirectoryTier::path_of(const PackRef& pack) const {
  return fmt::format("{}/{}/{}", path(), k_format_directory, pack.path);
}

Result<File> DirectoryTier::open_file(const PackRef& pack) const {
  const File root = TRY(open_root());
  File file = TRY(TRY(directory_of(pack, root)).open_to_read(pack.name()));
  const FileStatus status = TRY(file.status());
  const Owner extra_owner = TRY(TierTrust(trust(), path(), root).admit_pack(status, file.path()));
  if (extra_owner != pack.extra_owner || status.owner != pack.owner) return replaced();
  return file;
}

bool DirectoryTier::may_hide_entries_of(const std::set<uid_t>& users, const Error& problem) const {
  if (problem.kind == ErrorKind::missing) return false;
  const std::string format = fmt::format("{}/{}/", path(), k_format_directory);
  if (!problem.subject.starts_with(format)) return true;
  // Another user's directory holds none of their entries.
  const auto directory = file_system().top().status(
      problem.subject.substr(0, problem.subject.find('/', format.size())));
  return !directory || users.contains(directory->owner);
}

// Writing

Result<void> DirectoryTier::check_may_write(const File& root, const WritePolicy& policy) const {
  if (policy.even_promoted || !is_promoted(root)) return {};
  return fail(ErrorKind::read_only, path(), "it is promoted, and JITSTASH_WRITE does not name it");
}

Result<DirectoryTier::OwnDirectory> DirectoryTier::ensure_own(const std::string& name,
                                                              const WritePolicy& policy) const {
  auto own = try_ensure_own(name, policy);
  if (!failed_as(own, &Error::is_race)) return own;
  revalidate({k_format_directory, std::to_string(trust().self), name});
  return try_ensure_own(name, policy);
}

Result<DirectoryTier::OwnDirectory> DirectoryTier::try_ensure_own(const std::string& name,
                                                                  const WritePolicy& policy) const {
  const auto refuse = [&](std::string cause) {
    return fail(ErrorKind::read_only, path(), std::move(cause));
  };
  const uid_t self = trust().self;
  if (policy.only_own) {
    const auto status = file_system().top().status(path());
    if (status && status->owner != self) return refuse("it belongs to another user");
  }
  const File root =
      TRY(policy.create_readable ? ensure_path(file_system().top(), path(), k_tier_directory_mode)
                                 : ensure_tier(file_system(), path(), policy.create));
  TRY(check_may_write(root, policy));
  const File format = TRY(ensure_format_directory(root));
  // The group's bits also show what an access control list grants.
  const FileStatus access = TRY(root.status());
  const bool is_private = access.owner == self && (access.mode & (S_IRWXG | S_IRWXO)) == 0;

  const File own = TRY(ensure_directory(format, std::to_string(self), k_tier_directory_mode));
  if (const uid_t owner = TRY(own.status()).owner; owner != self || owner == k_nobody) {
    return refuse(fmt::format("{} belongs to uid {}", own.path(), owner));
  }
  File directory = TRY(ensure_directory(own, name, k_tier_directory_mode));
  // All of the above may have come from this node's cache of a tier that is gone. Opening the
  // directory asks the server. A usage record is not worth that request.
  if (name != k_usage_directory) TRY(directory.open(".", O_RDONLY | O_DIRECTORY));
  return OwnDirectory{std::move(directory), is_private};
}

Result<std::unique_ptr<const TierWriter>>
DirectoryTier::open_writer(std::string_view namespace_name, const WritePolicy& policy) const {
  const std::string name = to_file_name(namespace_name);
  auto [directory, is_private] = TRY(ensure_own(name, policy));
  return pack_section(std::move(directory), fmt::format("{}/{}/", trust().self, name), trust().self,
                      is_private);
}

Result<void> DirectoryTier::try_writing(const WritePolicy& policy) const {
  auto opened = open_root();
  if (failed_as(opened, ErrorKind::missing)) return jitstash::try_writing(TRY(nearest_parent()));
  const File root = TRY(std::move(opened));
  TRY(check_may_write(root, policy));
  // A job would first write in the deepest of these that exists.
  if (const auto own = open_user_directory(trust().self)) return jitstash::try_writing(*own);
  const auto format = root.directory(k_format_directory);
  return jitstash::try_writing(format ? *format : root);
}

Result<Listing> DirectoryTier::list_own() const {
  const File root = TRY(open_root());
  const File format = TRY(root.directory(k_format_directory));
  return list_packs(format, {std::to_string(trust().self)}, {}, {trust(), path(), root});
}

bool DirectoryTier::is_own(const PackRef& pack) const {
  return pack.owner == trust().self && is_generated_name(pack.name(), k_pack_suffix) &&
         pack.path.starts_with(std::to_string(trust().self) + '/');
}

Result<void> DirectoryTier::remove(const PackRef& pack) const {
  return TRY(directory_of(pack, TRY(open_root()))).remove(pack.name());
}

std::vector<Leftover> DirectoryTier::list_leftovers() const {
  const auto shared = [](File file) { return std::make_shared<const File>(std::move(file)); };
  std::vector<Leftover> leftovers;
  const auto own = open_user_directory(trust().self).map(shared).value_or(nullptr);
  if (!own) return leftovers;
  for (const auto& name : own->list().value_or(std::vector<std::string>{})) {
    const auto directory = own->directory(name).map(shared);
    const auto names = directory.and_then([](const auto& opened) { return opened->list(); });
    if (!names) continue;
    std::ranges::move(leftovers_among(*directory, *names), std::back_inserter(leftovers));
    if (!names->empty()) continue;
    if (const auto status = (*directory)->status()) {
      leftovers.push_back({Leftover::Kind::empty_namespace, status->modified,
                           [own, name] { return own->remove_directory(name); }});
    }
  }
  return leftovers;
}

Result<void> DirectoryTier::mark_promoted() const {
  const auto marker = TRY(open_root()).create(k_promoted_marker, k_tier_file_mode);
  if (marker || marker.error().kind == ErrorKind::exists) return {};
  return Failure(marker.error());
}

// Usage records

Result<std::vector<uid_t>> DirectoryTier::list_users() const {
  const auto names = file_system().top().list(fmt::format("{}/{}", path(), k_format_directory));
  if (failed_as(names, ErrorKind::missing) || failed_as(names, ErrorKind::not_directory)) return {};
  std::vector<uid_t> users;
  for (const auto& name : TRY(names)) {
    const auto user = leading_number<uid_t>(name);
    if (std::to_string(user) == name) users.push_back(user);
  }
  return users;
}

Result<std::unique_ptr<const UsageStore>> DirectoryTier::open_usage_of(uid_t user) const {
  auto directory = open_user_directory(user).and_then(
      [](const File& own) { return own.directory_on_server(k_usage_directory); });
  if (failed_as(directory, ErrorKind::not_directory)) return Tier::open_usage_of(user);
  // Another user may have planted the directory that has this user's number.
  return usage_section(TRY(std::move(directory)),
                       user == trust().self ? std::optional(user) : std::nullopt);
}

Result<std::unique_ptr<const UsageStore>>
DirectoryTier::open_own_usage(const WritePolicy& policy) const {
  return usage_section(TRY(ensure_own(k_usage_directory, policy)).directory);
}

std::uint64_t DirectoryTier::own_usage_size() const {
  const auto own = open_user_directory(trust().self);
  return own ? measure_tree(*own, k_usage_directory).bytes : 0;
}

} // namespace jitstash
