#include "config/settings.h"

#include "config/setting_table.h"
#include "config/settings_file.h"
#include "os/files.h"
#include "os/job.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace jitstash {
namespace {

using Form = SettingInfo::Form;
using GivenSettings = std::map<std::string_view, Given>;

/// Environment files of container and service managers keep the quotes around a value.
std::string_view clean(std::string_view text) {
  text = trim(text);
  const bool quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return quoted ? trim(text.substr(1, text.size() - 2)) : text;
}

std::vector<std::string> paths_in(const SettingInfo& info, std::string_view text) {
  std::vector<std::string> paths;
  for (const auto& part :
       info.form == Form::path_list ? split(text, ':') : std::vector{std::string(text)}) {
    if (!trim(part).empty()) paths.emplace_back(trim(part));
  }
  return paths;
}

/// Makes `path` absolute without expanding it. It may not gain its list's `separator` that way.
Result<std::string> make_absolute(const std::string& path, const Given& value, char separator,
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
  if (info.holds_paths() && !(info.key == "log" && log_word(value.text))) {
    TRY(refuse_url(value.text, value.source));
    auto paths = paths_in(info, value.text);
    for (auto& path : paths) {
      path = TRY(
          make_absolute(path, value, info.form == Form::path_list ? ':' : '\0', environment, base));
    }
    value.text = join(paths, ":");
  } else if (info.form == Form::item_list) {
    auto items = items_of(value.text);
    for (auto& item : items) {
      const auto path = trusted_path_in(item);
      if (path) item = "path:" + TRY(make_absolute(*path, value, ',', environment, base));
    }
    value.text = join(items, ",");
  }
  if (!value.text.empty()) given.emplace(info.key, std::move(value));
  return {};
}

Result<void> check_variable_names(const Environment& environment) {
  for (const auto& [name, value] : environment.variables) {
    if (!name.starts_with(k_variable_prefix) || value.empty()) continue;
    // A name that is close to none of ours may be a site's own, or a later version's.
    const auto key = closest(lower_case(name.substr(k_variable_prefix.size())), setting_keys());
    const std::string meant = key ? find_setting(*key)->variable() : name;
    // Two edits turn many a word, such as LIB, into one of three letters.
    if (meant != name &&
        (key.value_or("").size() > 3 || edit_distance(upper_case(name), meant) < 2)) {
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
    const auto* info = find_setting(key);
    if (info == nullptr) return unknown_setting(key, key);
    TRY(add(given, *info, {text, info->flag()}, environment, environment.directory));
  }
  for (const auto& info : all_settings()) {
    const std::string name = info.variable();
    TRY(add(given, info, {environment.get(name), name}, environment, environment.directory));
  }
  return given;
}

/// Reads the settings file, if there is one, and adds its values.
Result<SettingsFile> add_file(GivenSettings& given, FileSystem& file_system,
                              const Environment& environment, const Install& install) {
  std::vector<std::string> candidates{install.prefix + "/etc/jitstash.toml", "/etc/jitstash.toml"};
  const auto named = given.find("config");
  if (named != given.end()) {
    std::string path = TRY(parse_path({named->second.text, named->second.source, &environment}));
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
    return file;
  }
  return SettingsFile{};
}

/// Paths are expanded only if there is an `environment`.
Result<Settings> parse_values(const GivenSettings& given, const Environment* environment) {
  Settings settings;
  for (const auto& [key, value] : given) {
    const SettingInfo& info = *find_setting(key);
    TRY(info.apply(settings, info, {value.text, value.source, environment}));
  }
  return settings;
}

void add_default_tier(Settings& settings, const Environment& environment) {
  if (const auto scratch = environment.get("SCRATCH"); scratch.starts_with('/')) {
    settings.tiers = {tidy_path(scratch + "/jitstash")};
  } else if (settings.write.empty()) {
    settings.tiers = {fmt::format("/var/tmp/jitstash-{}", geteuid())};
    settings.tier_is_fallback = true;
  }
}

} // namespace

std::optional<MemoryLimit::Problem> MemoryLimit::problem() const {
  if (!bytes || *bytes == 0 || *bytes >= k_kib) return std::nullopt;
  return Problem{
      fmt::format("JITSTASH_MEMORY_LIMIT is {} bytes, so memory caches keep nothing", *bytes),
      fmt::format("Give a unit, as in {}M, or 0 to turn them off.", *bytes)};
}

void warn_of_wrong_setting(const Error& error, std::string_view effect) {
  warn_without_node("settings", fmt::format("{}. {}.", error.message(), effect));
}

Result<void> refuse_url(std::string_view path, const std::string& source) {
  if (path.find("://") == std::string_view::npos) return {};
  return fail(ErrorKind::invalid, source,
              fmt::format("\"{}\" is a URL; give a directory or a file. For an object store, make "
                          "a file with \"jitstash export\", and copy it there and back",
                          path));
}

Result<Settings> load_settings(FileSystem& file_system, const Environment& environment,
                               const Install& install, const Flags& flags) {
  GivenSettings given = TRY(from_flags_and_variables(environment, flags));
  SettingsFile file = TRY(add_file(given, file_system, environment, install));
  Settings settings = TRY(parse_values(given, &environment));
  settings.file = std::move(file.path);
  settings.frameworks = std::move(file.frameworks);
  if (settings.tiers.empty()) add_default_tier(settings, environment);
  if (!settings.write.empty() && std::ranges::count(settings.tiers, settings.write) == 0) {
    settings.tiers.push_back(settings.write);
  }
  return settings;
}

Result<std::map<std::string, SettingOrigin, std::less<>>>
setting_origins(FileSystem& file_system, const Environment& environment, const Install& install,
                const Flags& flags) {
  using Kind = SettingOrigin::Kind;
  GivenSettings given = TRY(from_flags_and_variables(environment, flags));
  TRY(add_file(given, file_system, environment, install));
  std::map<std::string, SettingOrigin, std::less<>> origins;
  for (const auto& [key, value] : given) {
    const SettingInfo& info = *find_setting(key);
    Kind kind = value.source == info.flag() ? Kind::flag : Kind::file;
    if (value.source == info.variable()) kind = Kind::variable;
    origins.emplace(key, SettingOrigin{kind, value.source, value.text});
  }
  return origins;
}

Result<std::vector<Declaration>> site_declarations(FileSystem& file_system,
                                                   const Environment& environment,
                                                   const Install& install, const Flags& flags) {
  GivenSettings given = TRY(from_flags_and_variables(environment, flags));
  return TRY(add_file(given, file_system, environment, install)).frameworks;
}

Result<Variables> portable_settings(const Environment& environment, const Flags& flags) {
  const GivenSettings given = TRY(from_flags_and_variables(environment, flags));
  TRY(parse_values(given, nullptr));
  Variables variables;
  for (const auto& info : all_settings()) {
    if (const auto found = given.find(info.key); found != given.end()) {
      variables.emplace(info.variable(), found->second.text);
    }
  }
  return variables;
}

} // namespace jitstash
