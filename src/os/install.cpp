#include "os/install.h"

#include "os/files.h"

#include <dlfcn.h>
#include <fmt/format.h>

namespace jitstash {
namespace {

// The deepest of our files is <prefix>/lib/python3.N/site-packages/jitstash/_core.abi3.so.
constexpr int k_levels_to_prefix = 5;
constexpr int k_oldest_python = 10;
constexpr int k_newest_python = 40;

Install containing(FileSystem& file_system, const std::string& file) {
  const File top = file_system.top();
  Install install;
  if (const auto status = top.status(file)) install.owner = status->owner;
  std::string directory = parent_of(file);
  for (int level = 0; level < k_levels_to_prefix && !directory.empty(); ++level) {
    // The prefix supplies code and settings, so another user must not be able to offer one.
    const auto launcher = top.status(directory + "/bin/jitstash");
    if (launcher && (launcher->owner == install.owner || launcher->owner == 0)) {
      install.prefix = directory;
      break;
    }
    directory = parent_of(directory);
  }
  return install;
}

} // namespace

Install Install::of_program(FileSystem& file_system) {
  return containing(file_system, file_system.top().link_target("/proc/self/exe").value_or(""));
}

Install Install::of_library(FileSystem& file_system) {
  Dl_info library{};
  const bool known = dladdr(&k_levels_to_prefix, &library) != 0 && library.dli_fname != nullptr;
  return containing(file_system, known ? library.dli_fname : "");
}

std::optional<std::string> Install::hook_directory(FileSystem& file_system) const {
  if (prefix.empty()) return std::nullopt;
  const File top = file_system.top();
  const auto hook_in = [&](const std::string& packages) -> std::optional<std::string> {
    std::string directory = packages + "/jitstash/_hook";
    if (!top.status(directory)) return std::nullopt;
    return directory;
  };
  // "cmake --install" puts the package here.
  if (auto hook = hook_in(prefix + "/lib/jitstash/python")) return hook;
  // Names are tried, not listed: a node remembers look-ups, while each rank pays for a listing.
  for (const auto* layout : {"lib/python3.{}/site-packages", "lib64/python3.{}/site-packages",
                             "lib/python3.{}/dist-packages", "lib/python3.{}t/site-packages"}) {
    for (int minor = k_oldest_python; minor <= k_newest_python; ++minor) {
      if (auto hook = hook_in(prefix + '/' + fmt::format(fmt::runtime(layout), minor))) return hook;
    }
  }
  return hook_in(prefix); // "pip install --target" puts it here.
}

} // namespace jitstash
