#include "node/node_directory.h"

#include "pack/record.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace jitstash {
namespace {

constexpr mode_t k_private_directory = 0700;
constexpr mode_t k_private_file = 0600;
// A site may name one local directory for all its users; the first of them must not shut the others
// out.
constexpr mode_t k_common_directory = 01777;
constexpr std::uint64_t k_room_for_frameworks = 16 * k_mib;

/// Jobs with different settings must never see, or publish, each other's entries.
std::string subtree_for(const Settings& settings, const Trust& trust) {
  const Digest identity = digest_of_parts({join(settings.tiers, {"\0", 1}), settings.write,
                                           std::to_string(static_cast<int>(settings.share)),
                                           std::to_string(trust.install_owner) + trust.identity()});
  return "v1-" + identity.hex().substr(0, 16);
}

/// Says whether a run's frameworks may be using files there, as they may if they wrote them after
/// the directory was deleted.
enum class OwnFiles : std::uint8_t { in_use, unused };

/// Closes a directory of ours to other users, and removes what they could have written in it.
Result<void> reclaim(const File& directory, uid_t self, OwnFiles own_files) {
  TRY(directory.set_mode(k_private_directory));
  for (const auto& name : TRY(directory.list())) {
    const auto status = directory.status(name);
    if (!status) continue;
    if (status->owner == self && status->is_directory()) {
      TRY(reclaim(TRY(directory.directory(name)), self, own_files));
    } else if (status->is_directory()) {
      // If it cannot be emptied, as only its owner may be able to, it is moved out of the way.
      remove_tree(directory, name);
      if (directory.status(name)) TRY(directory.rename(name, random_name() + ".tmp"));
    } else if (status->owner != self ||
               (status->others_can_write() && own_files == OwnFiles::unused)) {
      TRY(directory.remove(name));
    }
  }
  return {};
}

/// Opens a private directory, and repairs its mode: a framework that made it again, or a job's
/// umask, can have left it in any.
Result<File> ensure_own(const File& parent, const std::string& name, uid_t self,
                        OwnFiles own_files) {
  File directory = TRY(ensure_directory(parent, name, k_private_directory));
  const FileStatus status = TRY(directory.status());
  if (status.owner != self) {
    return fail(ErrorKind::untrusted, directory.path(), "another user owns it");
  }
  if (status.others_can_write()) {
    TRY(reclaim(directory, self, own_files));
  } else if ((status.mode & ACCESSPERMS) != k_private_directory) {
    TRY(directory.set_mode(k_private_directory));
  }
  if (status.others_can_write() && TRY(directory.status()).others_can_write()) {
    return fail(ErrorKind::untrusted, directory.path(), "other users can write it");
  }
  return directory;
}

/// Returns whether no other user can put a directory of theirs in the place of one in `base`.
bool is_safe_base(const File& base, uid_t self) {
  // In a user namespace, root's /tmp shows as nobody's.
  const auto is_others = [self](const FileStatus& status) {
    return status.owner != self && status.owner != 0 && status.owner != k_nobody;
  };
  const File top = base.file_system().top();
  for (auto above = parent_of(base.path()); !above.empty(); above = parent_of(above)) {
    // Another user's job may have made such a parent.
    const FileStatus status = top.status(above).value_or(FileStatus{});
    if (is_others(status) && status.others_can_write()) return false;
  }
  const auto status = base.status();
  return status && !is_others(*status);
}

Result<std::shared_ptr<const NodeDirectory>> open_in(const File& base, const std::string& subtree,
                                                     uid_t self) {
  const auto open_root = [subtree, self](const File& within, OwnFiles own_files) -> Result<File> {
    const File own = TRY(ensure_own(within, fmt::format("jitstash-{}", self), self, own_files));
    return ensure_own(own, subtree, self, own_files);
  };
  File root = TRY(open_root(base, OwnFiles::unused));
  root.replace_with(
      [&file_system = base.file_system(), path = base.path(), open_root]() -> Result<File> {
        return open_root(TRY(file_system.top().directory(path, Links::follow)), OwnFiles::in_use);
      });
  return std::make_shared<const NodeDirectory>(std::move(root), is_safe_base(base, self),
                                               TRY(base.status()).mode & ALLPERMS);
}

/// The file is not synced: every reader verifies what it finds, and a crash of the node ends the
/// job anyway.
Result<AtomicFile> begin_file(const NodeDirectory& node, const std::string& name) {
  TRY(node.make_directories(parent_of(name)));
  return AtomicFile::create(node.root(), random_name() + ".tmp", k_private_file);
}

} // namespace

std::vector<std::string> NodeDirectory::candidates(const Job& job, const Environment& environment) {
  std::vector<std::string> paths{job.scratch, environment.get("TMPDIR"), "/tmp", "/dev/shm"};
  // What "python -m jitstash.mpi" leaves on the node must last until the job's next step.
  std::erase(paths, job.scratch_of_step);
  paths.push_back(job.scratch_of_step);
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with('/'); });
  return paths;
}

Result<std::shared_ptr<const NodeDirectory>>
NodeDirectory::open(FileSystem& file_system, const Settings& settings, const Trust& trust,
                    const std::vector<std::string>& candidates) {
  const File top = file_system.top();
  if (!settings.local_dir.empty()) {
    const File base = TRY(ensure_local_dir(top, settings.local_dir));
    return open_in(base, subtree_for(settings, trust), trust.self);
  }
  for (const auto& path : candidates) {
    const auto base = top.directory(path, Links::follow);
    if (!base || !base->volume().value_or(Volume{}).is_local) continue;
    auto directory = open_in(*base, subtree_for(settings, trust), trust.self);
    if (directory) return directory;
  }
  return fail(ErrorKind::missing, join(candidates, ", "), "none is both local and writable");
}

Result<File> NodeDirectory::ensure_local_dir(const File& top, const std::string& path) {
  return ensure_path(top, path, k_common_directory, Parents::common);
}

bool NodeDirectory::lies_in_one(std::string_view path) {
  return path.find(fmt::format("/jitstash-{}/v1-", geteuid())) != std::string_view::npos;
}

Result<std::shared_ptr<const NodeDirectory>>
NodeDirectory::exec_directory_in(const std::string& base) const {
  const File directory = TRY(m_root.file_system().top().directory(base, Links::follow));
  const Volume volume = TRY(directory.volume());
  if (!volume.is_local || !volume.runs_code || volume.free_bytes <= k_room_for_frameworks) {
    return fail(ErrorKind::read_only, base, "it is shared, noexec or full");
  }
  return open_in(directory, "v1-annex-" + digest(m_root.path()).hex().substr(0, 16),
                 TRY(m_root.status()).owner);
}

std::uint64_t NodeDirectory::room() const {
  const std::uint64_t bytes = m_root.volume().value_or(Volume{}).free_bytes;
  return bytes - std::min(bytes, k_room_for_frameworks);
}

Result<std::string> NodeDirectory::read(const std::string& name) const {
  return read_plain_file(m_root, name, k_largest_record);
}

std::vector<std::string> NodeDirectory::list(const std::string& name) const {
  return m_root.list(name).value_or(std::vector<std::string>{});
}

Result<void> NodeDirectory::make_directories(const std::string& name) const {
  if (name.empty()) return {};
  if (const auto status = m_root.status(name)) {
    if ((status->mode & S_IRWXU) == S_IRWXU) return {};
    return TRY(m_root.directory(name)).undo_umask(k_private_directory);
  }
  if (failed_as(m_root.status(), ErrorKind::missing)) {
    // The directory local_dir is made again only here, for a write, and its parents never are.
    TRY(ensure_directory(m_root.file_system().top(), parent_of(parent_of(m_root.path())),
                         m_mode_of_base, Links::follow));
  }
  TRY(make_directories(parent_of(name)));
  TRY(ensure_directory(m_root, name, k_private_directory));
  return {};
}

Result<void> NodeDirectory::write(const std::string& name, std::string_view bytes) const {
  return write(name, [bytes](const File& file) { return file.write(bytes); });
}

Result<void> NodeDirectory::write(const std::string& name,
                                  const std::function<Result<void>(const File&)>& fill) const {
  AtomicFile unfinished = TRY(begin_file(*this, name));
  TRY(fill(unfinished.file()));
  return unfinished.commit(name);
}

Result<void> NodeDirectory::replace(const std::string& name, std::string_view bytes) const {
  AtomicFile unfinished = TRY(begin_file(*this, name));
  TRY(unfinished.file().write(bytes));
  return unfinished.commit_unsynced(name);
}

} // namespace jitstash
