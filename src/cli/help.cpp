#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "util/text.h"

#include <CLI/CLI.hpp>

namespace jitstash {
namespace {

constexpr const char* k_examples = R"help(Examples:
  srun jitstash run -- python app.py
  jitstash run -v --path /common/cache:$SCRATCH/cache -- python app.py
  eval "$(jitstash env)"
  jitstash doctor

Each setting is also a variable (--local-dir is JITSTASH_LOCAL_DIR) and a TOML key (local_dir).)help";

} // namespace

Failure unknown_command(const std::string& typed) {
  std::vector<std::string> names;
  for (const Command& command : all_commands()) {
    if (!command.is_hidden()) names.emplace_back(command.name);
  }
  return fail(ErrorKind::invalid, typed,
              "there is no such command; " + suggestion(lower_case(typed), names, "commands"));
}

std::unique_ptr<CLI::App> top_parser() {
  auto app = std::make_unique<CLI::App>(std::string(k_description) + ", for unmodified programs.",
                                        "jitstash");
  app->set_version_flag("--version", "jitstash " JITSTASH_VERSION);
  app->footer(k_examples);
  for (const Command& command : all_commands()) {
    if (!command.is_hidden()) app->add_subcommand(std::string(command.name), command.summary);
  }
  return app;
}

Result<int> command_help(const Invocation& invocation) {
  if (invocation.operands.empty()) return print(top_parser()->help());
  const Command* command = find_command(invocation.operands.front());
  if (command == nullptr || command->is_hidden())
    return unknown_command(invocation.operands.front());
  Invocation unused;
  return print(command->parser(unused)->help());
}

} // namespace jitstash
