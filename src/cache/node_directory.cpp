#include "cache/node_directory.h"

#include "base/text.h"
#include "pack/record.h"

#include <fmt/format.h>
#include <unistd.h>

namespace jitstash {
namespace {

constexpr mode_t k_private_directory = 0700;
constexpr mode_t k_private_file = 0600;
// A site may name one local directory for all its users; the first to come must not shut it.
constexpr mode_t k_common_directory = 01777;

/// Jobs with different settings must never see, or publish, each other's entries.
std::string subtree_for(const Settings& settings, const Trust& trust) {
  const Digest identity = digest_of_parts({join(settings.tiers, {"\0", 1}), settings.write,
                                           std::to_string(static_cast<int>(settings.share)),
                                           std::to_string(trust.install_owner) + trust.identity()});
  return "v1-" + identity.hex().substr(0, 16);
}

Result<std::shared_ptr<const NodeDirectory>> open_in(const File& base, const std::string& subtree,
                                                     uid_t self) {
  const File own =
      TRY(ensure_directory(base, fmt::format("jitstash-{}", self), k_private_directory));
  const FileStatus status = TRY(own.status());
  if (status.owner != self || status.others_can_write()) {
    return fail(ErrorKind::untrusted, own.path(), "another user owns it or can write it");
  }
  File root = TRY(ensure_directory(own, subtree, k_private_directory));
  // In a user namespace, root's /tmp shows as nobody's.
  const uid_t above = TRY(base.status()).owner;
  const bool is_safe = above == self || above == 0 || above == k_nobody;
  return std::make_shared<const NodeDirectory>(std::move(root), is_safe);
}

} // namespace

std::vector<std::string> NodeDirectory::candidates(const Job& job, const Environment& environment) {
  std::vector<std::string> paths{job.scratch, environment.get("TMPDIR"), "/tmp", "/dev/shm"};
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with('/'); });
  return paths;
}

Result<std::shared_ptr<const NodeDirectory>>
NodeDirectory::open(FileSystem& file_system, const Settings& settings, const Trust& trust,
                    const std::vector<std::string>& candidates) {
  const File top = file_system.top();
  if (!settings.local_dir.empty()) {
    const File base = TRY(ensure_path(top, settings.local_dir, k_common_directory));
    return open_in(base, subtree_for(settings, trust), trust.self);
  }
  for (const auto& path : candidates) {
    const auto base = top.directory(path, Links::follow);
    if (!base || !base->volume().value_or(Volume{}).is_local) continue;
    if (auto directory = open_in(*base, subtree_for(settings, trust), trust.self)) return directory;
  }
  return fail(ErrorKind::missing, join(candidates, ", "), "none is both local and writable");
}

bool NodeDirectory::lies_in_one(std::string_view path) {
  return path.find(fmt::format("/jitstash-{}/v1-", geteuid())) != std::string_view::npos;
}

Result<std::shared_ptr<const NodeDirectory>>
NodeDirectory::annex_in(const std::string& base) const {
  const File directory = TRY(m_root.file_system().top().directory(base, Links::follow));
  const Volume volume = TRY(directory.volume());
  if (!volume.is_local || !volume.runs_code) {
    return fail(ErrorKind::read_only, base, "it is shared or noexec");
  }
  return open_in(directory, "v1-annex-" + digest(m_root.path()).hex().substr(0, 16),
                 TRY(m_root.status()).owner);
}

Result<std::string> NodeDirectory::read(const std::string& name) const {
  const File file = TRY(m_root.open_to_read(name));
  const std::uint64_t size = TRY(file.status()).size;
  if (size > k_largest_record) return fail(ErrorKind::damaged, file.path(), "it is too large");
  return file.read(0, size);
}

std::vector<std::string> NodeDirectory::list(const std::string& name) const {
  return m_root.list(name).value_or(std::vector<std::string>{});
}

Result<void> NodeDirectory::make_directories(const std::string& name) const {
  if (name.empty() || m_root.status(name)) return {};
  TRY(make_directories(parent_of(name)));
  TRY(ensure_directory(m_root, name, k_private_directory));
  return {};
}

Result<void> NodeDirectory::write(const std::string& name, std::string_view bytes) const {
  return write(name, [bytes](const File& file) { return file.write(bytes); });
}

Result<void> NodeDirectory::write(const std::string& name,
                                  const std::function<Result<void>(const File&)>& fill) const {
  TRY(make_directories(parent_of(name)));
  // No sync: every reader verifies what it finds, and a crash of the node ends the job anyway.
  Draft draft = TRY(Draft::create(m_root, random_name() + ".tmp", k_private_file));
  TRY(fill(draft.file()));
  return draft.commit(name);
}

} // namespace jitstash
