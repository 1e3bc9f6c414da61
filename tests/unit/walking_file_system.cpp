#include "walking_file_system.h"

#include "support.h"

#include <sys/resource.h>
#include <sys/stat.h>

namespace jitstash::test {
namespace {

struct stat raw_status_of(const std::string& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return status;
}

bool can_strike(const Fault& fault, FileOperation operation, const std::string& path) {
  using enum FileOperation;
  const bool changes_names =
      operation == make_directory || operation == rename || operation == remove;
  if (fault.kind == Fault::Kind::short_write) return operation == write;
  if (fault.kind == Fault::Kind::read_error) {
    return operation == read || operation == status || operation == list ||
           (operation == open && fs::exists(path));
  }
  if (fault.kind == Fault::Kind::lost_reply) return changes_names || operation == write;
  if (fault.error != ENOSPC && fault.error != EDQUOT) return true;
  if (operation == open) return !fs::exists(path); // It may be about to create the file.
  return (changes_names && operation != remove) || operation == write || operation == sync ||
         operation == close;
}

long fail_as_system(int error, FileOperation operation, const std::function<long()>& system_call) {
  if (operation == FileOperation::close) system_call(); // The descriptor is gone either way.
  errno = error;
  return -1;
}

/// The kernel makes the write short, so the file's offset is right too.
long write_one_byte(const std::string& path, const std::function<long()>& system_call) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{static_cast<rlim_t>(raw_status_of(path).st_size) + 1, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  const long written = system_call();
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(written, 1) << path;
  return written;
}

} // namespace

WalkingFileSystem& WalkingFileSystem::make() {
  static auto* const all = new std::vector<WalkingFileSystem*>;
  return *all->emplace_back(new WalkingFileSystem);
}

void WalkingFileSystem::arm(const Fault& fault, int step, std::string directory) {
  const std::scoped_lock lock(m_mutex);
  m_fault = fault;
  m_steps_left = step;
  m_directory = std::move(directory);
  m_unsynced.clear();
}

std::optional<std::string> WalkingFileSystem::disarm() {
  const std::scoped_lock lock(m_mutex);
  // The crash that follows the last step counts too.
  if (m_fault && m_fault->kind == Fault::Kind::crash) lose_unsynced_data();
  m_fault.reset();
  return std::exchange(m_struck, std::nullopt);
}

long WalkingFileSystem::call(FileOperation operation, const std::string& path,
                             const std::function<long()>& system_call) {
  const std::scoped_lock lock(m_mutex);
  if (m_fault && path.starts_with(m_directory) && can_strike(*m_fault, operation, path)) {
    if (m_steps_left-- == 0) return strike(operation, path, system_call);
    const bool lasts =
        m_fault->kind == Fault::Kind::crash || m_fault->kind == Fault::Kind::fills_up;
    if (m_struck && lasts) return fail_as_system(m_fault->error, operation, system_call);
  }
  return perform(operation, path, system_call);
}

long WalkingFileSystem::strike(FileOperation operation, const std::string& path,
                               const std::function<long()>& system_call) {
  using enum Fault::Kind;
  m_struck = path;
  const Fault::Kind kind = m_fault->kind;
  if (kind == deleted) {
    fs::remove_all(m_directory);
    return perform(operation, path, system_call);
  }
  if (operation == FileOperation::write && (kind == short_write || kind == fills_up)) {
    return write_one_byte(path, system_call);
  }
  if (kind == lost_reply) perform(operation, path, system_call);
  return fail_as_system(m_fault->error, operation, system_call);
}

long WalkingFileSystem::perform(FileOperation operation, const std::string& path,
                                const std::function<long()>& system_call) {
  if (operation == FileOperation::write) m_unsynced.insert(raw_status_of(path).st_ino);
  if (operation != FileOperation::sync) return system_call();
  m_unsynced.erase(raw_status_of(path).st_ino); // A real one would take most of a walk's time.
  return 0;
}

void WalkingFileSystem::lose_unsynced_data() const {
  for (const auto& file : files_in(m_directory)) {
    if (m_unsynced.contains(raw_status_of(file).st_ino)) {
      fs::resize_file(file, fs::file_size(file) / 2);
    }
  }
}

} // namespace jitstash::test
