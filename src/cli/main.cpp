#include "cli/commands.h"
#include "util/text.h"

#include <CLI/CLI.hpp>

#include <algorithm>

namespace jitstash {
namespace {

constexpr const char* k_description =
    "A cluster-safe cache for JIT-compiled kernels, for unmodified programs.";

constexpr const char* k_examples = R"help(Examples:
  srun jitstash run -- python app.py
  jitstash run -v --path /common/cache:$SCRATCH/cache -- python app.py
  eval "$(jitstash env)"
  jitstash doctor

Each setting is also a variable (--local-dir is JITSTASH_LOCAL_DIR) and a TOML key (local_dir).)help";

void add_json(CLI::App& app, Invocation& given) {
  app.add_flag("--json", given.as_json, "Print JSON");
}

void add_operands(CLI::App& app, Invocation& given, const char* name, const char* help, int count) {
  auto* option = app.add_option(name, given.operands, help)->type_name("");
  if (count > 0) option->required()->expected(count);
}

void add_from_user(CLI::App& app, Invocation& given) {
  app.add_option("--from-user", given.from_users,
                 "Also copy this user's entries, and vouch for their code")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_json(app, given);
}

struct Command {
  std::string_view name;
  const char* summary; ///< Empty for a hidden one.
  Result<int> (*run)(const Invocation&);
  void (*add_options)(CLI::App&, Invocation&);
  std::string_view settings; ///< The keys of those that it takes as flags, or "all".
  const char* examples;
};

constexpr std::array<Command, 13> k_commands{{
    {"run", "Run a command with the cache", command_run,
     [](CLI::App& app, Invocation& given) {
       app.add_flag("-v,--verbose", given.verbose,
                    "Print one line of hits, compiles and seconds saved");
       add_operands(app, given, "CMD", "The command and its arguments, after --", 0);
       app.positionals_at_end();
     },
     "all", R"help(  srun jitstash run -- python app.py
  jitstash run -v -- python app.py
  mpiexec -n 4 jitstash run --report report-%r.json -- python app.py
  jitstash run --on-miss fail -- python app.py

The exit status is CMD's. 123: --on-miss fail, and the run was not seen to be warm.
125: an error of jitstash. 126: CMD cannot run. 127: no such CMD.)help"},
    {"env", "Print variables that turn the cache on in a shell", command_env,
     [](CLI::App& app, Invocation& given) {
       app.add_option("--shell", given.shell, "sh, csh, fish, lmod or tcl [sh]")
           ->type_name("SHELL");
     },
     "all", R"help(  eval "$(jitstash env)"
  jitstash env --shell lmod --path '/common/cache:$SCRATCH/cache' > jitstash.lua)help"},
    {"broadcast", "Read the tiers once, and send them to all nodes of a Slurm job",
     command_broadcast,
     [](CLI::App& app, Invocation& given) {
       app.add_flag("-v,--verbose", given.verbose, "Say what was sent");
       app.add_option("--via", given.via,
                      "A directory that every node has, for the file in transit [/tmp]")
           ->type_name("DIR");
     },
     "all", "  jitstash broadcast && srun jitstash run -- python app.py"},
    {"receive", "", command_receive,
     [](CLI::App& app, Invocation& given) { add_operands(app, given, "WHAT", "", 2); }, "", ""},
    {"init", "Make a tier for several users", command_init,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "DIR", "The tier", 1);
       app.add_flag("--shared", given.shared, "For all users");
       app.add_option("--group", given.group, "For the members of this group")->type_name("NAME");
     },
     "",
     "  jitstash init /scratch/jitstash --shared\n  jitstash init /projects/lab/cache --group lab"},
    {"promote", "Copy your entries into a tier that others read", command_promote,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "FROM_TO", "The tier to copy from, and the one to copy to", 2);
       add_from_user(app, given);
     },
     "config", "  jitstash promote $SCRATCH/jitstash /common/cache"},
    {"export", "Copy your entries into one file that is a read-only tier", command_export,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "The tier to copy from", 1);
       app.add_option("-o,--output", given.output, "The file to write")
           ->type_name("FILE")
           ->required();
       add_from_user(app, given);
     },
     "config", "  jitstash export $SCRATCH/jitstash -o kernels.jitstash"},
    {"gc", "Evict and compact your entries", command_gc,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "The tier", 1);
       app.add_option("--older-than", given.older_than, "Evict what was not used for this long")
           ->type_name("AGE")
           ->check(
               [](const std::string& age) { return trim(age).empty() ? "the age is empty" : ""; });
       app.add_flag("-n,--dry-run", given.dry_run, "Say what would go, and change nothing");
       app.add_flag("--force", given.force, "Evict even if some usage records cannot be read");
       add_json(app, given);
     },
     "path max_size timeout config",
     "  jitstash gc $SCRATCH/jitstash --max-size 1G --older-than 30d"},
    {"verify", "Check every checksum of a tier", command_verify,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "The tier", 1);
       app.add_flag("--repair", given.repair, "Replace your damaged packs by their sound entries");
       add_json(app, given);
     },
     "config", "  jitstash verify /common/cache\n\nIt exits 1 if damage remains."},
    {"ls", "List what the tiers hold", command_ls,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "Tiers to list [those of the path]", 0);
       add_json(app, given);
     },
     "all", "  jitstash ls\n  jitstash ls /common/cache --json"},
    {"stats", "Show what caching has saved", command_stats,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "Tiers whose records to read [those of the path]", 0);
       app.add_flag("--all-users", given.all_users, "Count all users' jobs in a shared tier");
       app.add_option("--html", given.output, "Also write a page with charts")->type_name("FILE");
       add_json(app, given);
     },
     "all", "  jitstash stats\n  jitstash stats /scratch/jitstash --all-users --html stats.html"},
    {"explain", "Say why the last job compiled what it did", command_explain, add_json, "all",
     "  jitstash explain"},
    {"doctor", "Check this set-up, and say how to fix it", command_doctor, add_json, "all",
     "  srun jitstash doctor\n\nIt exits 1 if it finds a problem."},
}};

void add_settings(CLI::App& app, Flags& flags, std::string_view keys) {
  for (const SettingInfo& info : k_settings) {
    if (keys != "all" && std::ranges::count(split(keys, ' '), info.key) == 0) continue;
    app.add_option(info.flag(), flags[std::string(info.key)], std::string(info.help))
        ->type_name(std::string(info.value_name))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group("Settings");
  }
}

Failure usage_error(const std::string& cause, const std::string& command) {
  return fail(ErrorKind::invalid, cause,
              "see \"jitstash " + command + (command.empty() ? "" : " ") + "--help\"");
}

/// The exit status if the arguments asked for help, which has been given.
Result<std::optional<int>> parse_arguments(CLI::App& app, std::span<char*> arguments,
                                           const std::string& command) {
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return usage_error(error.what(), command);
  }
  return std::nullopt;
}

Result<int> without_command(std::span<char*> arguments) {
  CLI::App app{k_description, "jitstash"};
  app.set_version_flag("--version", "jitstash " JITSTASH_VERSION);
  app.footer(k_examples);
  std::vector<std::string> names;
  for (const Command& command : k_commands) {
    if (*command.summary != '\0') {
      app.add_subcommand(names.emplace_back(command.name), command.summary);
    }
  }
  if (arguments.size() > 1 && arguments[1][0] != '-') {
    return fail(ErrorKind::invalid, arguments[1],
                "there is no such command; " +
                    suggestion(lower_case(arguments[1]), names, "commands"));
  }
  if (const auto status = TRY(parse_arguments(app, arguments, ""))) return *status;
  return usage_error("no command given", "");
}

Result<int> dispatch(std::span<char*> arguments) {
  const std::string name = arguments.size() > 1 ? arguments[1] : "";
  const auto* command = std::ranges::find(k_commands, name, &Command::name);
  if (command == k_commands.end()) return without_command(arguments);

  // Every rank pays for this, so only the chosen command is set up.
  Invocation given;
  CLI::App app{command->summary, "jitstash " + name};
  app.footer(std::string("Examples:\n") + command->examples);
  command->add_options(app, given);
  add_settings(app, given.flags, command->settings);
  // CLI11 gives some words a meaning of its own, such as "++" and "[a,b]"; CMD's are CMD's.
  const auto separator =
      name == "run" ? std::ranges::find(arguments, std::string_view("--")) : arguments.end();
  if (const auto status = TRY(parse_arguments(app, {arguments.begin() + 1, separator}, name))) {
    return *status;
  }

  if (name == "run") {
    // Without "--", CMD starts at the first word that is no option.
    const auto before = static_cast<std::ptrdiff_t>(given.operands.size());
    const auto start =
        before == 0 && separator != arguments.end() ? separator + 1 : separator - before;
    if (start == arguments.end()) return usage_error("nothing to run", name);
    given.command = {start, arguments.end()};
  }
  given.arguments = arguments;
  given.environment = Environment::current();
  given.install = Install::of_program(FileSystem::real());
  return command->run(given);
}

} // namespace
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
