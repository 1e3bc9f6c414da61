#include "imports/file_stamps.h"

#include "os/files.h"
#include "os/mounts.h"
#include "util/bytes.h"

namespace jitstash {
namespace {

constexpr Duration k_coarsest_tick = std::chrono::seconds(2);

} // namespace

std::optional<Stamp> FileStamps::of(const std::string& path) {
  const auto status = m_top.status(path, Links::follow);
  if (!status) return std::nullopt;
  // Image builders set whole seconds. Lustre has no finer times, but a running clock.
  const bool is_whole =
      status->changed == std::chrono::floor<std::chrono::seconds>(status->changed);
  if (is_whole && type_of(status->identity.first) != "lustre") return std::nullopt;
  // A second change within the same tick of the clock would leave the stamp as it is.
  const Duration age = m_top.file_system().now() - status->changed;
  if (age < (is_whole ? k_coarsest_tick : k_file_clock_lag)) return std::nullopt;

  Stamp stamp;
  append_time(stamp, status->changed);
  append_time(stamp, status->modified);
  append_number(stamp, status->size);
  append_number(stamp, std::uint64_t{status->identity.second});
  return stamp;
}

bool FileStamps::is_local(std::string path) {
  for (; !path.empty(); path = parent_of(path)) {
    if (const auto status = m_top.status(path, Links::follow)) {
      const std::string type = type_of(status->identity.first);
      return type.empty() || is_local_type(type);
    }
  }
  return true;
}

std::string FileStamps::type_of(dev_t device) {
  if (const MutexLock lock(g_process_mutex); m_types.contains(device)) return m_types.at(device);
  const auto mounts = read_mounts(m_top.file_system());
  const Mount* mount = mount_of(mounts, device);
  const MutexLock lock(g_process_mutex);
  return m_types[device] = mount != nullptr ? mount->type : "";
}

} // namespace jitstash
