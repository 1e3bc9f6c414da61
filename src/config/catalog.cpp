#include "config/catalog.h"

#include "os/program.h"
#include "util/text.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

namespace jitstash {
namespace {

/// Returns the declarations of frameworks/*.toml, sorted by name.
std::vector<Declaration> built_in_declarations() {
  std::vector<Declaration> all;
#include "frameworks.inc"
  std::ranges::sort(all, {}, &Declaration::name);
  return all;
}

bool any_matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

} // namespace

std::vector<Declaration> catalog(const Settings& settings) {
  // It is never destroyed, since exit handlers use it.
  static const auto* const built_in = new std::vector(built_in_declarations());
  std::vector<Declaration> all = settings.frameworks;
  for (const Declaration& declaration : *built_in) {
    const auto replacement = std::ranges::find(all, declaration.name, &Declaration::name);
    if (replacement == all.end()) {
      all.push_back(declaration);
      continue;
    }
    // These describe the framework, and hold however the site treats its cache.
    replacement->adapter = declaration.adapter;
    replacement->self_test = declaration.self_test;
    if (replacement->packages.empty()) replacement->packages = declaration.packages;
    if (replacement->home_caches.empty()) replacement->home_caches = declaration.home_caches;
  }
  return all;
}

std::string framework_of(std::string_view namespace_name) {
  const auto key_version = namespace_name.rfind("-k");
  const auto is_digit_at = [&](std::size_t at) {
    return at < namespace_name.size() && namespace_name[at] >= '0' && namespace_name[at] <= '9';
  };
  if (key_version == std::string_view::npos || !is_digit_at(key_version + 2)) {
    return std::string(namespace_name);
  }
  // What follows the name may be a hash, and so begin with a letter.
  static const auto* const declared = new std::vector(catalog({}));
  std::string longest;
  for (const Declaration& one : *declared) {
    if (namespace_name.starts_with(one.name + '-') && one.name.size() > longest.size())
      longest = one.name;
  }
  if (!longest.empty()) return longest;
  std::size_t end = namespace_name.find('-');
  while (end < key_version && !is_digit_at(end + 1)) end = namespace_name.find('-', end + 1);
  return std::string(namespace_name.substr(0, end));
}

bool holds_pytools_data(std::string_view namespace_name) {
  return namespace_name.starts_with("pytools-") && namespace_name.ends_with("-k1");
}

Result<void> check_stage_setting(const Settings& settings) {
  if (!settings.stage) return {};
  std::vector<std::string> names{"none"};
  for (const Declaration& declaration : catalog(settings)) names.push_back(declaration.name);
  for (const auto& name : *settings.stage) {
    if (std::ranges::count(names, name) > 0) continue;
    return fail(ErrorKind::invalid, "JITSTASH_STAGE",
                fmt::format("no framework \"{}\" is declared; {}", name,
                            suggestion(name, names, "frameworks")));
  }
  return {};
}

std::vector<std::string> staged_for(FileSystem& file_system, const Settings& settings,
                                    const Environment& environment, const std::string& command) {
  if (settings.stage) return *settings.stage;
  const std::string name = command.substr(command.rfind('/') + 1);
  // Python stages on import, and opening it would cost the file server one request for each rank.
  const auto libraries = name.starts_with("python")
                             ? std::vector<std::string>{}
                             : linked_libraries(file_system, environment, command);
  std::vector<std::string> names;
  for (const Declaration& declaration : catalog(settings)) {
    const auto is_its = [&](const auto& library) {
      return any_matches(declaration.libraries, library);
    };
    if (any_matches(declaration.programs, name) || std::ranges::any_of(libraries, is_its)) {
      names.push_back(declaration.name);
    }
  }
  return names;
}

} // namespace jitstash
