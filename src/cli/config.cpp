#include "cli/commands.h"
#include "cli/output.h"
#include "config/setting_table.h"
#include "os/files.h"
#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

/// Returns the directory that this node has chosen, or "" if it has none.
std::string chosen_local_dir(const Context& context) {
  const auto node = node_directory_of(context);
  return node ? parent_of(parent_of(node->root().path())) : "";
}

/// Returns the value as a user could type it, with paths as they are on this node.
std::string value_in_effect(const SettingInfo& info, const SettingOrigin* origin,
                            const Context& context) {
  const Settings& settings = context.settings;
  if (info.key == "path") return join(settings.tiers, ":");
  if (info.key == "local_dir")
    return origin != nullptr ? settings.local_dir : chosen_local_dir(context);
  const Variables paths{{"write", settings.write},
                        {"report", settings.report},
                        {"log", settings.log},
                        {"config", settings.file}};
  if (const auto path = paths.find(std::string(info.key)); path != paths.end()) return path->second;
  if (origin != nullptr) return origin->text;
  return std::string(info.form == SettingInfo::Form::word ? info.default_text : "");
}

} // namespace

Result<int> command_config(const Invocation& invocation) {
  constexpr std::array k_origins{"flag", "variable", "file"}; // They follow SettingOrigin::Kind.
  const Context context = TRY(invocation.context());
  const auto origins = TRY(setting_origins(FileSystem::real(), invocation.environment,
                                           invocation.install, invocation.flags));
  Table table({"SETTING", "ORIGIN", "VALUE"});
  Json settings = Json::object();
  for (const SettingInfo& info : all_settings()) {
    const auto found = origins.find(info.key);
    const SettingOrigin* origin = found != origins.end() ? &found->second : nullptr;
    const std::string value = value_in_effect(info, origin, context);
    const char* kind =
        origin != nullptr ? k_origins.at(static_cast<std::size_t>(origin->kind)) : "default";
    settings[std::string(info.key)] = {
        {"value", value.empty() ? Json() : Json(value)},
        {"origin", kind},
        {"source", origin != nullptr ? Json(origin->source) : Json()}};
    const bool is_described =
        !info.default_text.empty() && info.key != "config" && info.key != "local_dir";
    const std::string unset = fmt::format("({})", is_described ? info.default_text : "none");
    table.add({std::string(info.key), kind, value.empty() ? unset : value});
  }
  std::vector<std::string> declared;
  std::ranges::transform(context.settings.frameworks, std::back_inserter(declared),
                         &Declaration::name);
  const std::string note =
      declared.empty() ? "" : fmt::format("\nThe file also declares {}.\n", join(declared, ", "));
  return print(invocation.as_json
                   ? to_text({{"settings", settings}, {"declared_frameworks", declared}})
                   : table.text() + note);
}

} // namespace jitstash
