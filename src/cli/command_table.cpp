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

void add_optional_tier(CLI::App& app, Invocation& given) {
  const auto append = [&given](const std::string& word) { given.operands.push_back(word); };
  app.add_option_function<std::string>("TIER", append, "The tier [the one that your jobs write]")
      ->type_name("");
}

/// Adds an option with a text that must not be empty, as it is if a shell's variable is unset.
void add_text(CLI::App& app, const char* name, std::string& value, const char* value_name,
              const char* help) {
  app.add_option(name, value, help)
      ->type_name(value_name)
      ->check([value_name](const std::string& text) {
        return trim(text).empty() ? fmt::format("the {} is empty", lower_case(value_name)) : "";
      });
}

void add_usage_from(CLI::App& app, Invocation& given) {
  app.add_option("--usage-from", given.usage_from, "Also read the usage records of this tier")
      ->type_name("TIER")
      ->allow_extra_args(false);
}

void add_dry_run(CLI::App& app, Invocation& given) {
  app.add_flag("-n,--dry-run", given.dry_run, "Say what would go, and change nothing");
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
                    "At the end, print hits, compiles, seconds saved and memory used");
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
     "path trust local_dir local_max_size timeout config",
     "  jitstash broadcast && srun jitstash run -- python app.py"},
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
       add_optional_tier(app, given);
       add_text(app, "--older-than", given.older_than, "AGE",
                "Evict what was not used for this long");
       add_usage_from(app, given);
       add_dry_run(app, given);
       app.add_flag("--force", given.force,
                    "Evict even if usage records are missing or cannot be read");
       add_json(app, given);
     },
     "path write max_size timeout config",
     "  jitstash gc --max-size 1G\n  jitstash gc /common/cache --older-than 90d --usage-from "
     "/scratch/jitstash"},
    {"clear", "Remove your entries, also from the nodes that have copies", command_clear,
     [](CLI::App& app, Invocation& given) {
       add_optional_tier(app, given);
       add_text(app, "--framework", given.framework, "NAME",
                "Only those of this framework or Cache");
       add_text(app, "--label", given.label, "PATTERN",
                "Only those with this label, function name or id; * stands for any text");
       add_text(app, "--user", given.user, "NAME", "As root, delete this user's packs instead");
       add_dry_run(app, given);
       add_json(app, given);
     },
     "path write config",
     "  jitstash clear --framework numba --label 'mylib.*' --dry-run\n  sudo jitstash clear "
     "/scratch/jitstash --user alice"},
    {"verify", "Check every checksum of a tier", command_verify,
     [](CLI::App& app, Invocation& given) {
       add_optional_tier(app, given);
       app.add_flag("--repair", given.repair, "Replace your damaged packs by their sound entries");
       add_json(app, given);
     },
     "path write config", "  jitstash verify /common/cache\n\nIt exits 1 if damage remains."},
    {"ls", "List what the tiers hold", command_ls,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "Tiers to list [those of the path]");
       add_json(app, given);
     },
     "path trust timeout config", "  jitstash ls\n  jitstash ls /common/cache --json"},
    {"stats", "Show what caching has saved", command_stats,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "TIER", "Tiers whose use to show [those of the path]");
       add_usage_from(app, given);
       add_text(app, "--since", given.since, "TIME",
                "Only jobs since then: an age such as 7d, or a date such as 2026-03-01");
       app.add_flag("--all-users", given.all_users, "Count all users' jobs in a shared tier");
       app.add_option("--html", given.output, "Also write a page with charts")->type_name("FILE");
       add_json(app, given);
     },
     "path timeout config",
     "  jitstash stats --since 7d\n  jitstash stats /common/cache --usage-from /scratch/jitstash "
     "--all-users --html stats.html"},
    {"explain", "Say why a job compiled what it did", command_explain,
     [](CLI::App& app, Invocation& given) {
       add_text(app, "--job", given.job, "ID",
                "The job's id, or its program's name [the last job]");
       app.add_flag("--list", given.lists_jobs, "List the jobs that it can explain");
       add_json(app, given);
     },
     "path trust timeout config", "  jitstash explain\n  jitstash explain --job 4711"},
    {"config", "Show the settings in effect, and where each comes from", command_config, add_json,
     "all", "  srun jitstash config"},
    {"doctor", "Check this set-up, and say how to fix it", command_doctor, add_json,
     "path write local_dir cache share trust timeout memory_limit config",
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
    {"help", "Show the commands, or one command's options", command_help,
     [](CLI::App& app, Invocation& given) {
       add_operands(app, given, "COMMAND", "The command")->expected(0, 1);
     },
     "", "  jitstash help gc"},
});

void add_settings(CLI::App& app, Flags& flags, std::string_view keys) {
  for (const SettingInfo& info : all_settings()) {
    // A script may give all its commands the same settings, so the others are only hidden.
    const bool is_shown = keys == "all" || std::ranges::count(split(keys, ' '), info.key) > 0;
    if (!is_shown && (keys.empty() || app.get_option_no_throw(info.flag()) != nullptr)) continue;
    std::string help(info.help);
    if (!info.default_text.empty()) help += fmt::format(" [{}]", info.default_text);
    app.add_option(info.flag(), flags[std::string(info.key)], std::move(help))
        ->type_name(std::string(info.value_name))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(is_shown ? k_settings_group : "");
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
