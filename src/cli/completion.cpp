#include "cli/command_table.h"
#include "cli/output.h"
#include "config/setting_table.h"
#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

std::string command_names() {
  std::string names = "--help --version";
  for (const Command& command : all_commands()) {
    if (!command.is_hidden()) names += fmt::format(" {}", command.name);
  }
  return names;
}

std::string option_names(const CLI::App& app) {
  std::string names;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    for (const auto& name : option->get_lnames()) names += fmt::format(" --{}", name);
  }
  return names;
}

std::string values_of(std::string_view flag) {
  for (const SettingInfo& info : all_settings()) {
    if (info.flag() == flag) return std::string(info.choices);
  }
  return flag == "--shell" ? replace_all(k_shell_names, ",", "") : "";
}

} // namespace

Result<int> command_complete(const Invocation& invocation) {
  const auto& words = invocation.operands;
  if (words.empty()) return print(command_names() + '\n', 0);
  const Command* command = find_command(words[0]);
  if (command == nullptr) return 0;
  if (command->name == "help") return print(command_names() + '\n', 0);
  Invocation unused;
  return print(
      (words.size() > 1 ? values_of(words[1]) : option_names(*command->parser(unused))) + '\n', 0);
}

} // namespace jitstash
