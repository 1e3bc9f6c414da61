#include "config/setting_table.h"

#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace jitstash {
namespace {

template <auto member, auto parse>
Result<void> parse_into(Settings& settings, const SettingInfo& /*info*/, const Given& value) {
  settings.*member = TRY(parse(value));
  return {};
}

template <auto member>
Result<void> choose_into(Settings& settings, const SettingInfo& info, const Given& value) {
  using Mode = std::remove_reference_t<decltype(settings.*member)>;
  settings.*member = static_cast<Mode>(TRY(parse_choice(value, split(info.choices, ' '))));
  return {};
}

Result<void> apply_nothing(Settings& /*settings*/, const SettingInfo& /*info*/,
                           const Given& /*value*/) {
  return {};
}

using Form = SettingInfo::Form;

constexpr auto k_settings = std::to_array<SettingInfo>({
    {"path", Form::path_list, "DIRS", "Tiers, colon-separated, searched in order",
     "$SCRATCH/jitstash, else /var/tmp/jitstash-UID", "",
     parse_into<&Settings::tiers, parse_paths>},
    {"write", Form::path, "DIR", "The tier for new entries", "the first writable one", "",
     parse_into<&Settings::write, parse_path>},
    {"create", Form::word, "MODE", "How a missing tier is made: private, shared or group:NAME",
     "private", "private shared group:", parse_into<&Settings::create, parse_access>},
    {"local_dir", Form::path, "DIR", "Node-local storage", "job scratch, $TMPDIR, /tmp or /dev/shm",
     "", parse_into<&Settings::local_dir, parse_path>},
    {"cache", Form::word, "MODE", "What to cache: marked (what the program asks for), all or none",
     "marked", "marked all none", choose_into<&Settings::cache>},
    {"share", Form::word, "MODE", "Use of the tiers: readwrite, read or none", "readwrite",
     "readwrite read none", choose_into<&Settings::share>},
    {"trust", Form::item_list, "LIST",
     "Whose entries may run too: user:NAME, group:NAME, path:DIR, everyone", "",
     "user: group: path: everyone", parse_into<&Settings::trust, parse_trust>},
    {"stage", Form::item_list, "LIST",
     "Directory caches to fill before a native program, such as pocl,drjit", "those that match it",
     "", parse_into<&Settings::stage, parse_names>},
    {"imports", Form::word, "MODE",
     "Whether Python's bytecode and directory listings come from the node: on or off", "off",
     "on off", parse_into<&Settings::imports, parse_switch>},
    {"max_size", Form::word, "SIZE", "What you may keep in the written tier", "5 GiB", "",
     parse_into<&Settings::max_size, parse_size_limit>},
    {"local_max_size", Form::word, "SIZE", "What you may keep on the node", "2 GiB", "",
     parse_into<&Settings::local_max_size, parse_size_limit>},
    {"timeout", Form::word, "SECONDS", "Deadline for a fetch from, or a publish to, a tier", "10",
     "", parse_into<&Settings::timeout, parse_timeout>},
    {"on_miss", Form::word, "MODE", "If something cacheable is compiled: compile, warn or fail",
     "compile", "compile warn fail", choose_into<&Settings::on_miss>},
    {"report", Form::path, "FILE", "Write this run's JSON report there; %r is the rank", "", "",
     parse_into<&Settings::report, parse_path>},
    {"log", Form::path, "FILE",
     "Write a line for each lookup, fetch and publish to stderr or to a file; %r is the rank", "",
     "stderr", parse_into<&Settings::log, parse_log>},
    {"memory_limit", Form::word, "SIZE",
     "The budget for all memory caches of a process and its workers, or a percentage", "25%", "",
     parse_into<&Settings::memory_limit, parse_memory_limit>},
    {"max_handles", Form::word, "COUNT", "Open volumes kept by jitstash.cloudvolume.open", "2048",
     "", parse_into<&Settings::max_handles, parse_count>},
    // load_settings() has read this file before it applies any value.
    {"config", Form::path, "FILE", "The settings file, in TOML",
     "PREFIX/etc/jitstash.toml, else /etc/jitstash.toml", "", apply_nothing},
});

} // namespace

std::string SettingInfo::flag() const { return "--" + replace_all(key, "_", "-"); }

std::string SettingInfo::variable() const {
  return std::string(k_variable_prefix) + upper_case(key);
}

std::span<const SettingInfo> all_settings() { return k_settings; }

const SettingInfo* find_setting(std::string_view key) {
  const auto* found = std::ranges::find(k_settings, key, &SettingInfo::key);
  return found != k_settings.end() ? found : nullptr;
}

std::vector<std::string> setting_keys() {
  std::vector<std::string> keys;
  keys.reserve(k_settings.size());
  for (const auto& info : k_settings) keys.emplace_back(info.key);
  return keys;
}

Failure unknown_setting(std::string subject, std::string_view name) {
  const std::string hint =
      suggestion(replace_all(lower_case(name), "-", "_"), setting_keys(), "settings");
  return fail(ErrorKind::invalid, std::move(subject),
              fmt::format("there is no setting \"{}\"; {}", name, hint));
}

} // namespace jitstash
