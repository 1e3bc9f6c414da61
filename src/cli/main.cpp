#include "base/text.h"
#include "cli/commands.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace jitstash {
namespace {

constexpr const char* k_description =
    "A cluster-safe cache for JIT-compiled kernels, for unmodified programs.";

constexpr const char* k_examples = R"help(Examples:
  srun jitstash run -- python app.py
  jitstash run -v --path /common/cache:$SCRATCH/cache -- python app.py
  eval "$(jitstash env)"
  jitstash ls

Each setting is also a variable (--local-dir is JITSTASH_LOCAL_DIR) and a TOML key (local_dir).)help";

constexpr const char* k_run_examples = R"help(Examples:
  srun jitstash run -- python app.py
  jitstash run -v -- python app.py
  mpiexec -n 4 jitstash run --report report-%r.json -- python app.py
  jitstash run --share none -- python app.py

The exit status is CMD's. 125: an error of jitstash. 126: CMD cannot run. 127: no such CMD.)help";

constexpr const char* k_env_examples = R"help(Examples:
  eval "$(jitstash env)"
  jitstash env --shell lmod --path '/common/cache:$SCRATCH/cache' > jitstash.lua)help";

constexpr const char* k_ls_examples = R"help(Examples:
  jitstash ls
  jitstash ls /common/cache --json)help";

struct CommandLine {
  CLI::App app{k_description, "jitstash"};
  CLI::App* run = app.add_subcommand("run", "Run a command with the cache");
  CLI::App* env = app.add_subcommand("env", "Print variables that turn the cache on in a shell");
  CLI::App* ls = app.add_subcommand("ls", "List what the tiers hold");
  Flags flags;
  bool verbose = false;
  bool as_json = false;
  std::string shell = "sh";
  std::vector<std::string> operands;

  explicit CommandLine(std::string_view first_word) {
    app.set_version_flag("--version", "jitstash " JITSTASH_VERSION);
    app.footer(k_examples);
    app.require_subcommand(0, 1);

    run->footer(k_run_examples);
    run->add_flag("-v,--verbose", verbose, "Print one line of hits, compiles and seconds saved");
    run->add_option("CMD", operands, "The command and its arguments, after --")->type_name("");
    run->positionals_at_end();

    env->footer(k_env_examples);
    env->add_option("--shell", shell, "sh, csh, fish, lmod or tcl [sh]")->type_name("SHELL");

    ls->footer(k_ls_examples);
    ls->add_option("TIER", operands, "Tiers to list [those of the path]")->type_name("");
    ls->add_flag("--json", as_json, "Print JSON");

    // Every rank pays for this, so only the chosen command gets its settings.
    for (CLI::App* command : {run, env, ls}) {
      if (command->get_name() == first_word) add_settings(*command);
    }
  }

  void add_settings(CLI::App& command) {
    for (const SettingInfo& info : k_settings) {
      command.add_option(info.flag(), flags[std::string(info.key)], std::string(info.help))
          ->type_name(std::string(info.value_name))
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
          ->group("Settings");
    }
  }
};

Result<int> dispatch(std::span<char*> arguments) {
  const std::string_view first_word = arguments.size() > 1 ? arguments[1] : "";
  CommandLine line(first_word);
  // CLI11 gives some words a meaning of its own, such as "++" and "[a,b]"; CMD's are CMD's.
  const auto separator =
      first_word == "run" ? std::ranges::find(arguments, std::string_view("--")) : arguments.end();
  const auto usage_error = [&](const std::string& cause) {
    const bool known = line.app.get_subcommands().size() == 1;
    return fail(ErrorKind::invalid, cause,
                "see \"jitstash " + (known ? std::string(first_word) + ' ' : "") + "--help\"");
  };
  try {
    line.app.parse(static_cast<int>(separator - arguments.begin()), arguments.data());
  } catch (const CLI::Success& request) {
    return line.app.exit(request);
  } catch (const CLI::ParseError& error) {
    return usage_error(error.what());
  }

  const Invocation invocation{Environment::current(), Install::of_program(FileSystem::real()),
                              line.flags};
  if (line.env->parsed()) return command_env(invocation, line.shell);
  if (line.ls->parsed()) return command_ls(invocation, line.operands, line.as_json);
  if (!line.run->parsed()) return usage_error("no command given");

  // Without "--", CMD starts at the first word that is no option.
  const auto before = static_cast<std::ptrdiff_t>(line.operands.size());
  const auto start =
      before == 0 && separator != arguments.end() ? separator + 1 : separator - before;
  if (start == arguments.end()) return usage_error("nothing to run");
  return command_run(invocation, arguments, {start, arguments.end()}, line.verbose);
}

} // namespace

Result<int> print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return fail_with_errno(errno, "cannot write the output");
  }
  return 0;
}

} // namespace jitstash

int main(int argc, char** argv) {
  try {
    const auto status = jitstash::dispatch({argv, static_cast<std::size_t>(argc)});
    if (status) return *status;
    jitstash::say(status.error().message());
  } catch (const std::exception& error) {
    jitstash::say(error.what());
  }
  return jitstash::k_own_error;
}
