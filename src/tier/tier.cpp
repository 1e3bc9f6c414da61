#include "tier/tier.h"

#include "os/files.h"
#include "os/open_once.h"
#include "pack/pack.h"
#include "util/quantity.h"
#include "util/text.h"
#include "util/threads.h"

#include <fcntl.h>
#include <numeric>
#include <sys/stat.h>

namespace jitstash {
namespace {

constexpr std::size_t k_most_open_packs = 32;
constexpr int k_most_attempts_to_list = 8;
// Telling the user what was skipped must not cost a look-up for each of a facility's users.
constexpr int k_most_untrusted_users_examined = 3;

/// Walks v1/<user>/<namespace>/. What vanishes on the way was purged or merged, and is no error.
class Lister {
public:
  Lister(TierTrust trust, std::string_view namespace_name)
      : m_trust(std::move(trust)), m_namespace(to_file_name(namespace_name)) {}

  Listing list(const File& format, const std::vector<std::string>& users) {
    for (const auto& user : users) {
      // The name is no reason to trust a directory, but reason enough not to look at one.
      const bool is_skipped = m_untrusted_users >= k_most_untrusted_users_examined &&
                              !m_trust.might_admit(leading_number<uid_t>(user));
      if (!is_skipped) note(add_user(format, user));
    }
    return std::move(m_listing);
  }

private:
  void note(const Result<void>& result) {
    if (!result && result.error().kind != ErrorKind::missing) {
      m_listing.skipped.push_back(result.error());
    }
  }

  Result<void> add_user(const File& format, const std::string& user) {
    if (!is_plain_name(user) || !TRY(is_directory(format, user))) return {};
    const File directory = TRY(format.directory(user));
    if (const FileStatus status = TRY(directory.status()); !m_trust.admit(status)) {
      const bool relevant =
          m_namespace.empty() ||
          (m_untrusted_users++ < k_most_untrusted_users_examined && directory.status(m_namespace));
      if (!relevant) return {};
      return m_trust.refusal(status, directory.path());
    }
    if (!m_namespace.empty()) return add_namespace(directory, user, m_namespace);
    for (const auto& namespace_name : TRY(directory.list())) {
      if (is_plain_name(namespace_name)) note(add_namespace(directory, user, namespace_name));
    }
    return {};
  }

  Result<void> add_namespace(const File& parent, const std::string& user,
                             const std::string& namespace_name) {
    if (!TRY(is_directory(parent, namespace_name))) return {};
    const File directory = TRY(parent.directory(namespace_name));
    // A pack that vanishes here was merged into one that the listing may lack.
    for (int attempt = 1;; ++attempt) {
      const std::size_t before = m_listing.packs.size();
      bool raced = false;
      for (const auto& name : TRY(directory.list())) {
        if (!name.ends_with(k_pack_suffix) || !is_plain_name(name)) continue;
        const auto added = add_pack(directory, name, join({user, namespace_name, name}, "/"));
        raced = raced || failed_as(added, ErrorKind::missing);
        note(added);
      }
      if (!raced) return {};
      if (attempt == k_most_attempts_to_list) {
        return fail(ErrorKind::stale, directory.path(), "its packs keep changing");
      }
      m_listing.packs.resize(before);
    }
  }

  Result<void> add_pack(const File& directory, const std::string& name, std::string path) {
    const FileStatus status = TRY(directory.status(name));
    const Owner extra_owner = TRY(m_trust.admit_pack(status, directory.path_of(name)));
    m_listing.packs.push_back(
        {std::move(path), status.size, status.modified, status.owner, extra_owner});
    return {};
  }

  /// A link may stand for entries, so one who lists the whole tier is told of it.
  Result<bool> is_directory(const File& parent, const std::string& name) const {
    const FileStatus status = TRY(parent.status(name));
    if (!S_ISLNK(status.mode) || !m_namespace.empty()) return status.is_directory();
    return fail(ErrorKind::untrusted, parent.path_of(name), "it is a link; move its target here");
  }

  /// Whether jitstash could have chosen the name. Editors' and purgers' dot files are not.
  static bool is_plain_name(const std::string& name) {
    return to_file_name(from_file_name(name)) == name;
  }

  TierTrust m_trust;
  std::string m_namespace;
  Listing m_listing;
  int m_untrusted_users = 0;
};

} // namespace

std::string PackRef::directory() const {
  const auto parts = split(path, '/');
  return parts.size() > 1 ? parts[1] : "";
}

std::string PackRef::version() const {
  return digest_of_parts({path, std::to_string(size), std::to_string(to_nanoseconds(modified))})
      .hex();
}

std::uint64_t total_size(std::span<const PackRef> packs) {
  return std::transform_reduce(packs.begin(), packs.end(), std::uint64_t{0}, std::plus(),
                               [](const PackRef& pack) { return pack.size; });
}

Duration time_to_read(std::uint64_t bytes, Duration timeout) {
  constexpr std::uint64_t k_bytes_per_timeout = 64 * k_mib;
  return static_cast<std::int64_t>(1 + (bytes / k_bytes_per_timeout)) * timeout;
}

Result<Listing> Tier::list(std::string_view namespace_name) const {
  const auto walk = [&]() -> Result<Listing> {
    auto top = m_file_system->top().directory(m_path, Links::follow);
    if (failed_as(top, ErrorKind::not_directory)) {
      auto bundle = open_bundle();
      if (failed_as(bundle, ErrorKind::untrusted)) return Listing{{}, {bundle.error()}};
      return Listing{{TRY(std::move(bundle)).second}, {}};
    }
    const File root = TRY(std::move(top));
    const File format = TRY(root.directory(k_format_directory));
    return Lister({m_trust, m_path, root}, namespace_name).list(format, TRY(format.list()));
  };
  auto listing = walk();
  if (failed_as(listing, &Error::is_race)) {
    revalidate({k_format_directory});
    listing = walk();
  }
  return failed_as(listing, ErrorKind::missing) ? Listing{} : std::move(listing);
}

Result<Listing> Tier::list_own() const {
  const File root = TRY(m_file_system->top().directory(m_path, Links::follow));
  const File format = TRY(root.directory(k_format_directory));
  return Lister({m_trust, m_path, root}, {}).list(format, {std::to_string(m_trust.self)});
}

Result<File> Tier::user_directory(const std::string& user) const {
  const File root = TRY(m_file_system->top().directory(m_path, Links::follow));
  return TRY(root.directory(k_format_directory)).directory(user);
}

void Tier::revalidate(const std::vector<std::string>& below) const {
  const File top = m_file_system->top();
  std::string path = m_path;
  for (auto next = below.begin(); top.open(path, O_RDONLY | O_DIRECTORY) && next != below.end();) {
    path.append("/").append(*next++);
  }
}

Result<std::pair<File, PackRef>> Tier::open_bundle() const {
  const File holder = TRY(m_file_system->top().directory(parent_of(m_path), Links::follow));
  File file = TRY(holder.open_to_read(m_path.substr(m_path.rfind('/') + 1), Links::follow));
  const FileStatus status = TRY(file.status());
  const Owner extra_owner = TRY(TierTrust(m_trust, m_path, holder).admit_pack(status, m_path));
  return std::pair(std::move(file),
                   PackRef{{}, status.size, status.modified, status.owner, extra_owner});
}

std::optional<Owners> Tier::admit(const PackRef& pack, const Record& record) const {
  Owners owners = record.owners();
  if (!m_trust.admits_all(owners)) {
    if (!m_trust.wider.tiers.contains(m_path)) return std::nullopt;
    owners = {owner_for_tier(m_path)};
  }
  if (pack.extra_owner != k_no_owner) owners.insert(pack.extra_owner);
  return owners;
}

Result<File> Tier::open(const PackRef& pack) const {
  const auto replaced = [this] { return fail(ErrorKind::stale, m_path, "a pack was replaced"); };
  if (pack.is_bundle()) {
    auto [file, now] = TRY(open_bundle());
    if (now != pack) return replaced();
    return std::move(file);
  }
  const File root = TRY(m_file_system->top().directory(m_path, Links::follow));
  File directory = TRY(root.directory(k_format_directory));
  for (const auto& name : split(pack.path.substr(0, pack.path.rfind('/')), '/')) {
    directory = TRY(directory.directory(name));
  }
  File file = TRY(directory.open_to_read(pack.name()));
  const FileStatus status = TRY(file.status());
  const Owner extra_owner = TRY(TierTrust(m_trust, m_path, root).admit_pack(status, file.path()));
  if (extra_owner != pack.extra_owner || status.owner != pack.owner) return replaced();
  return file;
}

Result<Record> Tier::read(const PackRef& pack, const Slot& slot, std::string_view node) const {
  const std::string version = pack.version();
  std::shared_ptr<const File> file;
  if (const auto lock = lock_process_state(); m_open_packs.contains(version)) {
    file = m_open_packs.at(version);
  }
  if (!file) {
    const std::string path =
        pack.is_bundle() ? m_path : join({m_path, k_format_directory, pack.path}, "/");
    file = TRY(open_once(*m_file_system, digest_of_parts({node, m_path, version}), path,
                         [&] { return open(pack); }));
    decltype(m_open_packs) to_close; // Closing can block, so it waits until the lock is gone.
    const auto lock = lock_process_state();
    if (m_open_packs.size() >= k_most_open_packs) to_close.swap(m_open_packs);
    m_open_packs.emplace(version, file);
  }
  return read_record(*file, slot);
}

} // namespace jitstash
