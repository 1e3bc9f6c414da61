#include "config/settings.h"

#include "config/setting_values.h"
#include "config/settings_file.h"
#include "os/files.h"
#include "os/job.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace jitstash {
namespace {

constexpr std::string_view k_prefix = "JITSTASH_";

using GivenSettings = std::map<std::string_view, Given>;

std::vector<std::string> setting_keys() {
  std::vector<std::string> keys;
  keys.reserve(k_settings.size());
  for (const auto& info : k_settings) keys.emplace_back(info.key);
  return keys;
}

std::string variable_for(std::string_view key) { return std::string(k_prefix) + upper_case(key); }

/// Environment files of container and service managers keep the quotes around a value.
std::string_view clean(std::string_view text) {
  text = trim(text);
  const bool quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return quoted ? trim(text.substr(1, text.size() - 2)) : text;
}

std::vector<std::string> paths_in(const SettingInfo& info, std::string_view text) {
  std::vector<std::string> paths;
  for (const auto& part : info.is_list() ? split(text, ':') : std::vector{std::string(text)}) {
    if (!trim(part).empty()) paths.emplace_back(trim(part));
  }
  return paths;
}

/// `path`, not expanded, as it reads from anywhere. It may not gain the list's `separator`.
Result<std::string> anchor(const std::string& path, const Given& value, char separator,
                           const Environment& environment, const std::string& base) {
  if (environment.expand(path).value_or("/").starts_with('/')) return path;
  if (base.empty() || base.find(separator) != std::string::npos) {
    return fail(ErrorKind::invalid, value.source,
                fmt::format("cannot make \"{}\" absolute from here; give the full path", path));
  }
  return fmt::format("{}/{}", replace_all(base, "$", "$$"), path);
}

/// Adds a value unless one of higher precedence is there. Relative paths start at `base`.
Result<void> add(GivenSettings& given, const SettingInfo& info, Given value,
                 const Environment& environment, const std::string& base) {
  value.text = std::string(clean(value.text));
  if (given.contains(info.key)) return {};
  if (info.is_path()) {
    TRY(refuse_url(value.text, value.source));
    auto paths = paths_in(info, value.text);
    for (auto& path : paths) {
      path = TRY(anchor(path, value, info.is_list() ? ':' : '\0', environment, base));
    }
    value.text = join(paths, ":");
  } else if (info.has_items()) {
    auto items = items_of(value.text);
    for (auto& item : items) {
      const auto path = trusted_path_in(item);
      if (path) item = "path:" + TRY(anchor(*path, value, ',', environment, base));
    }
    value.text = join(items, ",");
  }
  if (!value.text.empty()) given.emplace(info.key, std::move(value));
  return {};
}

Result<void> check_variable_names(const Environment& environment) {
  for (const auto& [name, value] : environment.variables) {
    if (!name.starts_with(k_prefix) || value.empty()) continue;
    // A name that is close to none of ours may be a site's own, or a later version's.
    const auto key = closest(lower_case(name.substr(k_prefix.size())), setting_keys());
    if (const std::string meant = key ? variable_for(*key) : name; meant != name) {
      return fail(ErrorKind::invalid, name,
                  fmt::format("there is no such setting; did you mean {}?", meant));
    }
  }
  return {};
}

Result<GivenSettings> from_flags_and_variables(const Environment& environment, const Flags& flags) {
  TRY(check_variable_names(environment));
  GivenSettings given;
  for (const auto& [key, text] : flags) {
    const auto* info = std::ranges::find(k_settings, key, &SettingInfo::key);
    if (info == k_settings.end()) return unknown_setting(key, key);
    TRY(add(given, *info, {text, info->flag()}, environment, environment.directory));
  }
  for (const auto& info : k_settings) {
    const std::string name = info.variable();
    TRY(add(given, info, {environment.get(name), name}, environment, environment.directory));
  }
  return given;
}

Result<std::string> resolve(const Environment& environment, std::string_view path,
                            const std::string& source) {
  const auto expanded = environment.expand(path);
  if (!expanded) return fail(ErrorKind::invalid, source, expanded.error().message());
  return tidy_path(*expanded);
}

/// Returns the file's declarations.
Result<std::vector<Declaration>> add_file(GivenSettings& given, FileSystem& file_system,
                                          const Environment& environment, const Install& install) {
  std::vector<std::string> candidates{install.prefix + "/etc/jitstash.toml", "/etc/jitstash.toml"};
  const auto named = given.find("config");
  if (named != given.end()) {
    std::string path = TRY(resolve(environment, named->second.text, named->second.source));
    candidates = {std::move(path)};
  }
  for (const auto& path : candidates) {
    auto values = read_settings_file(file_system, path);
    if (failed_as(values, ErrorKind::missing) && named == given.end()) continue;
    if (!values && values.error().kind != ErrorKind::invalid) {
      return fail(ErrorKind::invalid, path,
                  fmt::format("cannot read the settings file ({}); check JITSTASH_CONFIG",
                              values.error().cause));
    }
    SettingsFile file = TRY(std::move(values));
    for (const auto& value : file.values) {
      TRY(add(given, *value.info, {value.text, value.source}, environment, parent_of(path)));
    }
    return std::move(file.frameworks);
  }
  return {};
}

Result<Settings> parse_values(const GivenSettings& given) {
  Settings settings;
  for (const auto& [key, value] : given) TRY(apply_value(settings, key, value));
  return settings;
}

void add_tier(Settings& settings, const std::string& path) {
  if (std::ranges::count(settings.tiers, path) == 0) settings.tiers.push_back(path);
}

} // namespace

std::string SettingInfo::flag() const { return "--" + replace_all(key, "_", "-"); }
std::string SettingInfo::variable() const { return variable_for(key); }

void warn_of_wrong_setting(const Error& error, std::string_view effect) {
  static std::atomic_flag warned;
  if (!warned.test_and_set() && Job::detect(Environment::of_job()).first_on_node) {
    say(fmt::format("{}. {}.", error.message(), effect));
  }
}

Result<void> refuse_url(std::string_view path, const std::string& source) {
  if (path.find("://") == std::string_view::npos) return {};
  return fail(ErrorKind::invalid, source,
              fmt::format("\"{}\" is a URL; give a directory or a file. For an object store, make "
                          "a file with \"jitstash export\", and copy it there and back",
                          path));
}

Failure unknown_setting(std::string subject, std::string_view name) {
  const std::string hint =
      suggestion(replace_all(lower_case(name), "-", "_"), setting_keys(), "settings");
  return fail(ErrorKind::invalid, std::move(subject),
              fmt::format("there is no setting \"{}\"; {}", name, hint));
}

Result<Settings> load_settings(FileSystem& file_system, const Environment& environment,
                               const Install& install, const Flags& flags) {
  GivenSettings given = TRY(from_flags_and_variables(environment, flags));
  auto frameworks = TRY(add_file(given, file_system, environment, install));
  Settings settings = TRY(parse_values(given));
  settings.frameworks = std::move(frameworks);

  for (const auto& [key, path] : {std::pair{"write", &settings.write},
                                  {"local_dir", &settings.local_dir},
                                  {"report", &settings.report}}) {
    if (const auto found = given.find(key); found != given.end()) {
      *path = TRY(resolve(environment, found->second.text, found->second.source));
    }
  }
  if (const auto found = given.find("trust"); found != given.end()) {
    for (const auto& item : items_of(found->second.text)) {
      const auto path = trusted_path_in(item);
      if (path) settings.trust.tiers.insert(TRY(resolve(environment, *path, found->second.source)));
    }
  }
  if (const auto found = given.find("path"); found != given.end()) {
    for (const auto& part : split(found->second.text, ':')) {
      const std::string path = TRY(resolve(environment, part, found->second.source));
      add_tier(settings, path);
    }
  } else if (const auto scratch = environment.get("SCRATCH"); scratch.starts_with('/')) {
    add_tier(settings, tidy_path(scratch + "/jitstash"));
  } else if (settings.write.empty()) {
    add_tier(settings, fmt::format("/var/tmp/jitstash-{}", geteuid()));
    settings.tier_is_fallback = true;
  }
  if (!settings.write.empty()) add_tier(settings, settings.write);
  return settings;
}

Result<std::vector<Declaration>> site_declarations(FileSystem& file_system,
                                                   const Environment& environment,
                                                   const Install& install, const Flags& flags) {
  GivenSettings given = TRY(from_flags_and_variables(environment, flags));
  return add_file(given, file_system, environment, install);
}

Result<Variables> portable_settings(const Environment& environment, const Flags& flags) {
  const GivenSettings given = TRY(from_flags_and_variables(environment, flags));
  TRY(parse_values(given));
  Variables variables;
  for (const auto& info : k_settings) {
    if (const auto found = given.find(info.key); found != given.end()) {
      variables.emplace(info.variable(), found->second.text);
    }
  }
  return variables;
}

} // namespace jitstash
