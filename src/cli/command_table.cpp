#include "cli/command_table.h"

#include "config/setting_table.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace jitstash {
namespace {

void add_json(CLI::App& app, Invocation& given) {
  app.add_flag("--json", given.as_json, "Print JSON");
}

/// Adds one operand that must be there.
void add_operand(CLI::App& app, Invocation& given, const char* name, const char* help) {
  const auto append = [&given](const std::string& word) { given.operands.push_back(word); };
  app.add_option_function<std::string>(name, append, help)->type_name("")->required();
}

/// Adds any number of operands.
CLI::Option* add_operands(CLI::App& app, Invocation& given, const char* name, const char* help) {
  return app.add_option(name, given.operands, help)->type_name("");
}

void add_from_user(CLI::App& app, Invocation& given) {
  app.add_option("--from-user", given.from_users,
                 "Also copy this user's entries, which then count as yours")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_json(app, given);
}

constexpr auto k_commands = std::to_array<Command>({
    {"run", "Run a command with the cache", command_run,
     [](CLI::App& app, Invocation& given) {
       app.add_flag("-v,--verbose", given.verbose,
                    "Print one line of hits, compiles and seconds saved");
       add_operands(app, given, "CMD", "The command and its arguments, after --");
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
       app.add_option("--shell", given.shell, fmt::format("One of {} [sh]", k_shell_names))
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
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "WHAT", "")->required()->expected(2);
     },
     "", ""},
    {"manual", "", command_manual, [](CLI::App&, Invocation&) {}, "", ""},
    {"complete", "", command_complete,
     [](CLI::App& app, Invocation& given) { add_operands(app, given, "WORDS", ""); }, "", ""},
    {"init", "Make a tier for several users", command_init,
     [](CLI::App& app, Invocation& given) {
       add_operand(app, given, "DIR", "The tier");
       app.add_flag("--shared", given.shared, "For all users");
       app.add_option("--group", given.group, "For the members of this group")->type_name("NAME");
     },
     "",
     "  jitstash init /scratch/jitstash --shared\n  jitstash init /projects/lab/cache --group lab"},
    {"promote", "Copy your entries into a tier that others read", command_promote,
     [](CLI::App& app, Invocation& given) {
       add_operand(app, given, "FROM", "The tier to copy from");
       add_operand(app, given, "TO", "The tier to copy to");
       add_from_user(app, given);
     },
     "config", "  jitstash promote $SCRATCH/jitstash /common/cache"},
    {"export", "Copy your entries into one file that is a read-only tier", command_export,
     [](CLI::App& app, Invocation& given) {
       add_operand(app, given, "TIER", "The tier to copy from");
       app.add_option("-o,--output", given.output, "The file to write")
           ->type_name("FILE")
           ->required();
       add_from_user(app, given);
     },
     "config", "  jitstash export $SCRATCH/jitstash -o kernels.jitstash"},
    {"gc", "Evict and compact your entries", command_gc,
     [](CLI::App& app, Invocation& given) {
       add_operand(app, given, "TIER", "The tier");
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
       add_operand(app, given, "TIER", "The tier");
       app.add_flag("--repair", given.repair, "Replace your damaged packs by their sound entries");
       add_json(app, given);
     },
     "config", "  jitstash verify /common/cache\n\nIt exits 1 if damage remains."},
    {"ls", "List what the tiers hold", command_ls,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "Tiers to list [those of the path]");
       add_json(app, given);
     },
     "all", "  jitstash ls\n  jitstash ls /common/cache --json"},
    {"stats", "Show what caching has saved", command_stats,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "Tiers whose records to read [those of the path]");
       app.add_flag("--all-users", given.all_users, "Count all users' jobs in a shared tier");
       app.add_option("--html", given.output, "Also write a page with charts")->type_name("FILE");
       add_json(app, given);
     },
     "all", "  jitstash stats\n  jitstash stats /scratch/jitstash --all-users --html stats.html"},
    {"explain", "Say why the last job compiled what it did", command_explain, add_json, "all",
     "  jitstash explain"},
    {"doctor", "Check this set-up, and say how to fix it", command_doctor, add_json, "all",
     "  srun jitstash doctor\n\nIt exits 1 if it finds a problem."},
    {"selftest", "Run each installed framework stock, cold and warm, and compare", command_selftest,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "FRAMEWORK", "Those to test [all]");
       app.add_option("--python", given.python, "The Python that has them [python3]")
           ->type_name("FILE");
       app.add_option("--path", given.directory, "Put the throwaway tier in this directory")
           ->type_name("DIR");
       add_json(app, given);
     },
     "local_dir config",
     "  srun --gpus 1 jitstash selftest --path $SCRATCH\n  jitstash selftest cupy jax --python "
     "env/bin/python\n\n"
     "It exits 1 if a framework fails, if one that you named is skipped, or if none passes."},
});

void add_settings(CLI::App& app, Flags& flags, std::string_view keys) {
  for (const SettingInfo& info : all_settings()) {
    if (keys != "all" && std::ranges::count(split(keys, ' '), info.key) == 0) continue;
    std::string help(info.help);
    if (!info.default_text.empty()) help += fmt::format(" [{}]", info.default_text);
    app.add_option(info.flag(), flags[std::string(info.key)], std::move(help))
        ->type_name(std::string(info.value_name))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(k_settings_group);
  }
}

} // namespace

std::unique_ptr<CLI::App> Command::parser(Invocation& given) const {
  auto app = std::make_unique<CLI::App>(summary, fmt::format("jitstash {}", name));
  app->footer(std::string("Examples:\n") + examples);
  add_options(*app, given);
  add_settings(*app, given.flags, settings);
  return app;
}

std::span<const Command> all_commands() { return k_commands; }

const Command* find_command(std::string_view name) {
  const auto* found = std::ranges::find(k_commands, name, &Command::name);
  return found != k_commands.end() ? found : nullptr;
}

} // namespace jitstash
