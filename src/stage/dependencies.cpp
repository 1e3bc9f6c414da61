#include "stage/dependencies.h"

#include "os/machine.h"
#include "util/bytes.h"
#include "util/text.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::string_view k_file_prefix = "file:";

/// Returns the file's content, or for a large one its size and time, since every rank calls this.
std::string file_identity(FileSystem& file_system, const std::string& path) {
  const auto file = file_system.top().open_to_read(path, Links::follow);
  const auto status = file.and_then([](const File& opened) { return opened.status(); });
  if (!status) return {};
  const std::string stamp = fmt::format("{} {}", status->size, to_nanoseconds(status->modified));
  return status->size > k_mib ? stamp : file->read_to_end(k_mib).value_or(stamp);
}

/// Returns the identity of all files that match. The last part of `pattern` may hold a *.
std::string identity_of_matches(FileSystem& file_system, const std::string& pattern) {
  const auto slash = pattern.rfind('/') + 1;
  if (pattern.find('*', slash) == std::string::npos) return file_identity(file_system, pattern);
  const std::string directory = pattern.substr(0, slash);
  auto names = file_system.top()
                   .directory(directory, Links::follow)
                   .and_then([](const File& opened) { return opened.list(); })
                   .value_or(std::vector<std::string>{});
  std::erase_if(names, [&](const std::string& name) {
    return fnmatch(pattern.c_str() + slash, name.c_str(), 0) != 0;
  });
  std::ranges::sort(names);
  for (auto& name : names) name += file_identity(file_system, directory + name);
  return join(names, " ");
}

} // namespace

std::string variable_in(std::string_view item) {
  if (item.starts_with(k_file_prefix)) item.remove_prefix(k_file_prefix.size());
  return item.starts_with('$') ? std::string(item.substr(1, item.find('/') - 1)) : "";
}

std::string identity_of(const std::string& item, FileSystem& file_system,
                        const Environment& environment) {
  if (item == "cpu") return cpu_identity();
  if (item == "libc") return libc_identity();
  if (item == "gpu_driver") return gpu_driver_identity(file_system);
  const std::string variable = variable_in(item);
  if (!item.starts_with(k_file_prefix)) return environment.get(variable);
  const std::string path = item.substr(std::min(item.find('/'), item.size()));
  if (variable.empty()) return identity_of_matches(file_system, path);
  std::string identity;
  for (const auto& place : split(environment.get(variable), ':')) {
    identity += identity_of_matches(file_system, place + path);
  }
  return identity;
}

} // namespace jitstash
