#include "os/file_system.h"

#include "os/files.h"
#include "os/mounts.h"
#include "util/bytes.h"
#include "util/quantity.h"
#include "util/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>

namespace jitstash {
namespace {

struct VolumeType {
  std::uint32_t magic;
  std::string_view name;
  bool is_local;
};

// Whatever is not listed counts as shared.
constexpr std::array<VolumeType, 15> k_volume_types{{
    {0x0000EF53, "ext4", true},
    {0x58465342, "xfs", true},
    {0x9123683E, "btrfs", true},
    {0x2FC12FC1, "zfs", true},
    {0xF2F52010, "f2fs", true},
    {0x01021994, "tmpfs", true},
    {0x858458F6, "ramfs", true},
    // This is a container's own /tmp. The kernel accepts no network file system as its writable
    // layer.
    {0x794C7630, "overlay", true},
    {0x00006969, "nfs", false},
    {0x0BD00BD0, "lustre", false},
    {0x47504653, "gpfs", false},
    {0x19830326, "beegfs", false},
    {0x00C36400, "ceph", false},
    {0x65735546, "fuse", false},
    {0x73717368, "squashfs", false},
}};

Time to_time(const timespec& raw) {
  return Time(std::chrono::seconds(raw.tv_sec) + Duration(raw.tv_nsec));
}

FileStatus to_status(const struct stat& raw) {
  return {raw.st_mode,
          raw.st_uid,
          static_cast<std::uint64_t>(raw.st_size),
          to_time(raw.st_mtim),
          {raw.st_dev, raw.st_ino},
          raw.st_gid,
          to_time(raw.st_atim),
          to_time(raw.st_ctim)};
}

struct flock lock_request(std::uint64_t byte, LockMode mode) {
  constexpr std::array<short, 3> k_types{F_UNLCK, F_RDLCK, F_WRLCK};
  struct flock request{};
  request.l_type = k_types.at(static_cast<std::size_t>(mode));
  request.l_whence = SEEK_SET;
  request.l_start = static_cast<off_t>(byte);
  request.l_len = 1;
  return request;
}

void close_unless_lost(const Descriptor& descriptor) {
  if (descriptor.number() >= 0 && descriptor.state() != Descriptor::State::lost) {
    ::close(descriptor.number());
  }
}

/// NFS answers ESTALE for a file that another node has deleted, but also for other reasons.
bool is_deleted(FileSystem& file_system, const std::string& path) {
  const auto open_and_close = [&]() -> long {
    const int opened = ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return opened < 0 ? opened : ::close(opened);
  };
  return file_system.call(FileOperation::open, path, open_and_close) < 0 && errno == ENOENT;
}

bool is_nfs(FileSystem& file_system, dev_t device) {
  if (major(device) != 0) return false;
  const auto mounts = read_mounts(file_system);
  const Mount* mount = mount_of(mounts, device);
  return mount != nullptr && mount->is_nfs();
}

int link_flag(Links links) { return links == Links::refuse ? O_NOFOLLOW : 0; }

} // namespace

bool is_local_type(std::string_view type) {
  // These share a magic number with ext4 and tmpfs, but not their name in the list of mounts.
  if (type == "ext2" || type == "ext3" || type == "rootfs") return true;
  const auto* known = std::ranges::find(k_volume_types, type, &VolumeType::name);
  return known != k_volume_types.end() && known->is_local;
}

FileSystem& FileSystem::real() {
  // It is never destroyed, since abandoned threads may use it during exit.
  static auto* const instance = new FileSystem;
  return *instance;
}

File FileSystem::top() { return {*this, AT_FDCWD, "", O_PATH}; }

Result<File> FileSystem::adopt(int descriptor, const std::string& path, int flags) {
  const int number = above_standard_streams(descriptor);
  if (number < 0) return fail_with_errno(errno, path);
  return File(*this, number, path, flags);
}

Result<File> FileSystem::inherited(int descriptor, const std::string& path) {
  // A descriptor that closes on exec was opened by this process, perhaps for the cache.
  if (::fcntl(descriptor, F_GETFD) != 0) return fail_with_errno(EBADF, path);
  return adopt(::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), path, O_WRONLY);
}

Time FileSystem::now() const { return std::chrono::system_clock::now(); }

long FileSystem::call(FileOperation /*operation*/, const std::string& /*path*/,
                      const std::function<long()>& system_call) {
  return system_call();
}

bool FileStatus::is_file() const { return S_ISREG(mode); }
bool FileStatus::is_directory() const { return S_ISDIR(mode); }
bool FileStatus::others_can_write() const { return (mode & (S_IWGRP | S_IWOTH)) != 0; }

File::File(FileSystem& file_system, int descriptor, std::string path, int flags)
    : m_file_system(&file_system), m_first(descriptor), m_path(std::move(path)), m_flags(flags) {}

File::File(File&& other) noexcept
    : m_file_system(other.m_file_system), m_first(std::exchange(other.m_first, {})),
      m_latest(other.m_latest.exchange(nullptr)), m_path(std::move(other.m_path)),
      m_flags(other.m_flags), m_remake(std::move(other.m_remake)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(m_file_system, other.m_file_system);
  std::swap(m_first, other.m_first);
  m_latest = other.m_latest.exchange(m_latest);
  std::swap(m_path, other.m_path);
  std::swap(m_flags, other.m_flags);
  std::swap(m_remake, other.m_remake);
  return *this;
}

File::~File() {
  for (Opening* next = m_latest; next != nullptr;) {
    const std::unique_ptr<Opening> opening(std::exchange(next, next->earlier));
    close_unless_lost(opening->descriptor);
  }
  close_unless_lost(m_first);
}

int File::release() {
  return std::exchange(const_cast<Descriptor&>(in_use(m_latest)), {}).number();
}

Result<File> File::reopen(const Descriptor& lost) const {
  if (m_remake) return m_remake();
  if ((m_flags & O_ACCMODE) == O_RDONLY) {
    auto again = m_file_system->top().open(m_path, m_flags);
    if (again && again->m_first.is_same_file(lost)) return again;
  }
  return fail(ErrorKind::stale, m_path, "the program has closed its descriptor");
}

Result<int> File::descriptor() const {
  using State = Descriptor::State;
  Opening* latest = m_latest;
  const Descriptor& present = in_use(latest);
  const State state = present.state();
  if (state == State::open || (state == State::deleted && !m_remake)) return present.number();

  auto again = reopen(present);
  if (!again) return Failure(again.error());
  auto opening = std::make_unique<Opening>(Opening{again->m_first, latest});
  if (!m_latest.compare_exchange_strong(latest, opening.get())) return latest->descriptor.number();
  again->release();
  return opening.release()->descriptor.number();
}

std::string File::path_of(std::string_view name) const {
  if (m_path.empty() || name.starts_with('/')) return std::string(name);
  if (name == ".") return m_path;
  return (m_path == "/" ? "" : m_path) + '/' + std::string(name);
}

Result<long> File::call(FileOperation operation, const std::string& path,
                        const SystemCall& system_call) const {
  while (true) {
    const int number = TRY(descriptor());
    const long result = m_file_system->call(operation, path, [&] { return system_call(number); });
    if (result >= 0) return result;
    const int code = errno;
    if (code == ESTALE && is_deleted(*m_file_system, path)) return fail_with_errno(ENOENT, path);
    if (code != EINTR || operation == FileOperation::close) return fail_with_errno(code, path);
  }
}

Result<void> File::change(FileOperation operation, const std::string& name,
                          const SystemCall& system_call) const {
  TRY(call(operation, path_of(name), system_call));
  return {};
}

Result<File> File::open(const std::string& name, int flags, mode_t mode) const {
  std::string path = path_of(name);
  const long descriptor = TRY(call(FileOperation::open, path, [&](int own) {
    return above_standard_streams(::openat(own, name.c_str(), flags | O_CLOEXEC, mode));
  }));
  return File(*m_file_system, static_cast<int>(descriptor), std::move(path), flags);
}

Result<File> File::directory(const std::string& name, Links links) const {
  return open(name, O_PATH | O_DIRECTORY | link_flag(links));
}

Result<File> File::directory_on_server(const std::string& name) const {
  auto opened = directory(name);
  if (!failed_as(opened, ErrorKind::missing)) return opened;
  refresh();
  return directory(name);
}

Result<File> File::open_to_read(const std::string& name, Links links) const {
  return open(name, O_RDONLY | O_NONBLOCK | O_NOCTTY | link_flag(links));
}

Result<File> File::create(const std::string& name, mode_t mode) const {
  File file = TRY(open(name, O_WRONLY | O_CREAT | O_EXCL, mode));
  // An inherited ACL can also add bits, with which no reader would trust the file.
  const auto granted = file.change_mode(mode, ALLPERMS);
  if (granted) return file;
  best_effort(file.close());
  best_effort(remove(name));
  return Failure(granted.error());
}

Result<FileStatus> File::status() const {
  struct stat raw{};
  TRY(call(FileOperation::status, m_path, [&](int own) { return ::fstat(own, &raw); }));
  return to_status(raw);
}

Result<FileStatus> File::status(const std::string& name, Links links) const {
  struct stat raw{};
  const int flags = links == Links::refuse ? AT_SYMLINK_NOFOLLOW : 0;
  TRY(call(FileOperation::status, path_of(name),
           [&](int own) { return ::fstatat(own, name.c_str(), &raw, flags); }));
  return to_status(raw);
}

Result<std::string> File::attribute(const std::string& name, const char* attribute) const {
  const std::string path = path_of(name);
  std::string value(4 * k_kib, '\0');
  const long size = TRY(call(FileOperation::status, path, [&](int /*own*/) -> long {
    const long got = ::getxattr(path.c_str(), attribute, value.data(), value.size());
    return got < 0 && (errno == ENODATA || errno == ENOTSUP) ? 0 : got;
  }));
  value.resize(static_cast<std::size_t>(size));
  return value;
}

void File::refresh() const {
  struct statx raw{};
  best_effort(change(FileOperation::status, ".", [&](int own) {
    return ::statx(own, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_MTIME, &raw);
  }));
}

Result<Volume> File::volume() const {
  struct statfs raw{};
  TRY(call(FileOperation::status, m_path, [&](int own) { return ::fstatfs(own, &raw); }));
  const auto magic = static_cast<std::uint32_t>(raw.f_type);
  const auto* known = std::ranges::find(k_volume_types, magic, &VolumeType::magic);
  const bool runs_code = (static_cast<unsigned long>(raw.f_flags) & ST_NOEXEC) == 0;
  const bool has_inodes = raw.f_files == 0 || raw.f_ffree > 0;
  // RAM without a limit reports no blocks at all.
  const std::uint64_t free_bytes =
      raw.f_blocks == 0 ? k_unlimited : raw.f_bavail * static_cast<std::uint64_t>(raw.f_bsize);
  const bool is_known = known != k_volume_types.end();
  return Volume{is_known ? std::string(known->name) : fmt::format("{:#x}", magic),
                is_known && known->is_local, runs_code,
                (static_cast<unsigned long>(raw.f_flags) & ST_NOATIME) == 0,
                has_inodes ? free_bytes : 0};
}

Result<std::string> File::link_target(const std::string& name) const {
  std::string target(PATH_MAX, '\0');
  const long size = TRY(call(FileOperation::status, path_of(name), [&](int own) {
    return ::readlinkat(own, name.c_str(), target.data(), target.size());
  }));
  target.resize(static_cast<std::size_t>(size));
  return target;
}

Result<std::vector<std::string>> File::list(const std::string& name) const {
  File opened = TRY(open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  std::vector<std::string> names;
  TRY(opened.call(FileOperation::list, opened.m_path, [&](int own) {
    DIR* stream = ::fdopendir(own);
    if (stream == nullptr) return -1;
    opened.release(); // The stream owns it now.
    while (true) {
      errno = 0;
      const dirent* entry = ::readdir(stream);
      if (entry == nullptr) break;
      const std::string_view found = entry->d_name;
      if (found != "." && found != "..") names.emplace_back(found);
    }
    const int code = errno;
    ::closedir(stream);
    errno = code;
    return code == 0 ? 0 : -1;
  }));
  std::ranges::sort(names);
  return names;
}

Result<void> File::make_directory(const std::string& name, mode_t mode) const {
  return change(FileOperation::make_directory, name,
                [&](int own) { return ::mkdirat(own, name.c_str(), mode); });
}

Result<void> File::rename(const std::string& from, const std::string& to) const {
  return change(FileOperation::rename, to,
                [&](int own) { return ::renameat(own, from.c_str(), own, to.c_str()); });
}

Result<void> File::exchange(const std::string& one, const std::string& other) const {
  return change(FileOperation::rename, other, [&](int own) {
    return ::renameat2(own, one.c_str(), own, other.c_str(), RENAME_EXCHANGE);
  });
}

Result<void> File::remove(const std::string& name) const {
  return change(FileOperation::remove, name,
                [&](int own) { return ::unlinkat(own, name.c_str(), 0); });
}

Result<void> File::remove_directory(const std::string& name) const {
  return change(FileOperation::remove, name,
                [&](int own) { return ::unlinkat(own, name.c_str(), AT_REMOVEDIR); });
}

Result<void> File::set_mode(mode_t mode) const {
  return change(FileOperation::set_mode, ".", [&](int own) {
    const int result = ::fchmod(own, mode);
    if (result != 0 && errno == ENOTSUP) errno = EPERM; // File systems refuse it with either.
    if (result == 0 || errno != EBADF) return result;
    // fchmod refuses an O_PATH descriptor, and "." needs a directory that can be searched.
    if (::fchmodat(own, ".", mode, 0) == 0) return 0;
    return ::chmod(fmt::format("/proc/self/fd/{}", own).c_str(), mode);
  });
}

Result<void> File::undo_umask(mode_t mode) const { return change_mode(mode, mode); }

Result<void> File::change_mode(mode_t mode, mode_t mask) const {
  // Where a sandbox forbids statx, the descriptor knows no mode.
  const mode_t actual = m_first.mode() != 0 ? m_first.mode() : TRY(status()).mode;
  if ((actual & mask) == mode) return {};
  auto changed = set_mode((actual & ALLPERMS & ~mask) | mode);
  // Where ACLs decide who may read, chmod can be refused. A file that is only more closed than it
  // should be still serves its owner.
  const mode_t lacking = mode & ~actual;
  const bool serves_owner = (lacking & S_IRWXU) == 0 && (actual & mask & ~mode) == 0;
  return serves_owner && failed_as(changed, ErrorKind::denied) ? Result<void>() : changed;
}

Result<void> File::set_group(gid_t group) const {
  return change(FileOperation::set_mode, ".", [&](int own) {
    return ::fchownat(own, "", static_cast<uid_t>(-1), group, AT_EMPTY_PATH);
  });
}

Result<void> File::set_accessed(Time time) const {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const std::array<timespec, 2> times{
      {{seconds.time_since_epoch().count(), (time - seconds).count()}, {0, UTIME_OMIT}}};
  return change(FileOperation::set_mode, ".",
                [&](int own) { return ::futimens(own, times.data()); });
}

Result<std::uint64_t> File::size() const { return TRY(status()).size; }

Result<std::string> File::read(std::uint64_t offset, std::size_t size) const {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const long got = TRY(call(FileOperation::read, m_path, [&](int own) {
      return ::pread(own, &bytes[done], size - done, static_cast<off_t>(offset + done));
    }));
    if (got == 0) return fail(ErrorKind::stale, m_path, "the file became shorter");
    done += static_cast<std::size_t>(got);
  }
  return bytes;
}

std::optional<std::string> File::read_unverified(std::uint64_t offset, std::size_t size) const {
  const int number = in_use(m_latest).number();
  std::string bytes(size, '\0');
  const auto read_all = [&] {
    return ::pread(number, bytes.data(), size, static_cast<off_t>(offset));
  };
  const long got = m_file_system->call(FileOperation::read, m_path, std::cref(read_all));
  return std::cmp_equal(got, size) ? std::optional(std::move(bytes)) : std::nullopt;
}

Result<std::string> File::read_to_end(std::size_t limit) const {
  std::string bytes;
  for (std::size_t done = 0; done <= limit;) {
    if (done == bytes.size()) bytes.resize(std::min(std::max(2 * done, 4 * k_kib), limit + 1));
    const long got = TRY(call(FileOperation::read, m_path, [&](int own) {
      return ::read(own, &bytes[done], bytes.size() - done);
    }));
    if (got == 0) {
      bytes.resize(done);
      return bytes;
    }
    done += static_cast<std::size_t>(got);
  }
  return fail(ErrorKind::invalid, m_path, fmt::format("larger than the limit of {} bytes", limit));
}

void File::keep_writes_killable() const {
  if (is_nfs(*m_file_system, m_first.device()))
    ::fcntl(m_first.number(), F_SETFL, m_flags | O_DIRECT);
}

Result<void> File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const long put = TRY(call(FileOperation::write, m_path,
                              [&](int own) { return ::write(own, bytes.data(), bytes.size()); }));
    bytes.remove_prefix(static_cast<std::size_t>(put));
  }
  return {};
}

Result<void> File::write_from(const Source& source, std::uint64_t size) const {
  constexpr std::uint64_t k_piece = k_mib;
  for (std::uint64_t at = 0; at < size; at += k_piece) {
    TRY(write(TRY(source.read(at, std::min(k_piece, size - at)))));
  }
  return {};
}

Result<void> File::sync() const {
  return change(FileOperation::sync, ".", [&](int own) { return ::fsync(own); });
}

Result<void> File::sync_and_uncache() const {
  return change(FileOperation::sync, ".", [&](int own) {
    const int result = ::fsync(own);
    if (result == 0) ::posix_fadvise(own, 0, 0, POSIX_FADV_DONTNEED);
    return result;
  });
}

Result<void> File::close() {
  return change(FileOperation::close, ".", [&](int /*own*/) { return ::close(release()); });
}

Result<bool> File::try_lock(std::uint64_t byte, LockMode mode) const {
  struct flock request = lock_request(byte, mode);
  const long busy = TRY(call(FileOperation::lock, m_path, [&](int own) {
    const int result = ::fcntl(own, F_SETLK, &request);
    return result < 0 && (errno == EAGAIN || errno == EACCES) ? 1 : result;
  }));
  return busy == 0;
}

Result<std::optional<pid_t>> File::lock_holder(std::uint64_t byte) const {
  struct flock request = lock_request(byte, LockMode::exclusive);
  TRY(call(FileOperation::lock, m_path, [&](int own) { return ::fcntl(own, F_GETLK, &request); }));
  return request.l_type == F_UNLCK ? std::nullopt : std::optional(request.l_pid);
}

} // namespace jitstash
