#include "inspect/doctor.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stats_tables.h"
#include "config/catalog.h"
#include "launcher/subprocess.h"
#include "run/report.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

// The arguments are patterns for packages. It imports none, and so is quick and writes nothing.
constexpr const char* k_python_survey = R"python(
import sys
print("found python", ".".join(map(str, sys.version_info[:3])))
if sys.version_info >= (3, 10):
    from fnmatch import fnmatchcase
    from importlib import metadata
    for package in metadata.distributions():
        name = (package.metadata.get("Name") or "").lower().replace("_", "-")
        if any(fnmatchcase(name, pattern.lower()) for pattern in sys.argv[1:]):
            print("found", name, package.version)
    import jitstash
    print("found jitstash", jitstash.__version__)
)python";

/// Returns the versions of the first Python on PATH and of its frameworks.
Variables survey_python(const Invocation& invocation, const Settings& settings,
                        DoctorReport& report) {
  Variables variables = invocation.environment.variables;
  add_hook(variables, invocation.install);
  std::vector<std::string> command{"python3", "-B", "-c", k_python_survey};
  for (const Declaration& declaration : catalog(settings)) {
    std::ranges::copy(declaration.packages, std::back_inserter(command));
  }
  const auto output = run_helper(command, variables, deadline_in(settings.timeout));
  Variables found;
  for (const auto& line : split(output.value_or(""), '\n')) {
    const auto words = split(line, ' ');
    if (words.size() == 3 && words[0] == "found") found.emplace(words[1], words[2]);
  }
  if (!failed_as(output, ErrorKind::missing) && found.erase("jitstash") == 0) {
    report.problems.push_back({fmt::format("python3 cannot load jitstash ({})",
                                           output ? "it is too old" : output.error().cause),
                               "Put a CPython 3.10 or later first on PATH. A free-threaded one "
                               "needs jitstash built for it."});
  }
  return found;
}

constexpr const char* k_python_has_hook = R"python(
import sys
sys.exit("_JitstashFinder" not in [type(finder).__name__ for finder in sys.meta_path])
)python";

/// Tells whether the first Python on PATH still loads the hook if a script assigns PYTHONPATH. If
/// it does not, and that has happened already, it notes a problem.
bool check_hook(const Invocation& invocation, const Settings& settings, DoctorReport& report) {
  const auto has_hook = [&](const Variables& variables) {
    return run_helper({"python3", "-B", "-c", k_python_has_hook}, variables,
                      deadline_in(settings.timeout))
        .has_value();
  };
  Variables variables = invocation.environment.variables;
  if (invocation.environment.get(k_hook_variable) == "1" && !has_hook(variables)) {
    report.problems.push_back(
        {"python3 runs without jitstash, since PYTHONPATH has lost the import hook",
         "Extend it, as in PYTHONPATH=$PYTHONPATH:DIR, or install jitstash in that Python."});
    return false;
  }
  variables.erase("PYTHONPATH");
  variables[k_hook_variable] = "1";
  return has_hook(variables);
}

std::string text_of(const DoctorReport& report, const Variables& frameworks, bool needs_path) {
  Table tiers({"TIER", "STATE", "FILE SYSTEM", "WRITABLE", ">SIZE", ">TRUSTED ENTRIES",
               ">FOR THIS CPU", ">UNTRUSTED"});
  for (const auto& tier : report.tiers) {
    tiers.add({tier.path, tier.state, tier.file_system, tier.writable ? "yes" : "no",
               human_size(tier.bytes), std::to_string(tier.entries),
               std::to_string(tier.for_this_cpu), std::to_string(tier.untrusted)});
  }
  Table node({"NODE DIRECTORY", "FILE SYSTEM", ">SIZE"});
  if (report.node) {
    node.add({report.node->path, report.node->file_system, human_size(report.node->bytes)});
    const std::string& exec_directory = report.node->frameworks_path;
    if (!exec_directory.empty() && exec_directory != report.node->path) {
      node.add({exec_directory + " (for the frameworks)", "", ""});
    }
  }
  Table found({"FOUND BY python3", "VERSION"});
  for (const auto& [name, version] : frameworks) found.add({name, version});
  Table chosen({"YOUR OWN DIRECTORY, NOT SHARED", "PATH"});
  for (const auto& [variable, path] : report.users_directories) chosen.add({variable, path});
  Table home({"CACHE IN HOME", "FRAMEWORK", ">SIZE"});
  for (const auto& cache : report.in_home) {
    home.add({cache.path, cache.framework, human_size(cache.bytes)});
  }

  std::string text;
  for (const Table* table : {&tiers, &node, &found, &chosen, &home}) {
    if (const std::string rows = table->text(); !rows.empty()) text.append(rows).append("\n");
  }
  if (!report.tiers.empty())
    text += fmt::format("The memory budget is {} for a process and its workers.\n",
                        human_size(report.memory_limit));
  if (const auto& job = report.memory_job) {
    text += fmt::format("The last job with memory caches ({}) ended {}:\n{}",
                        printable(job->identity.program), local_time(job->end),
                        breakdown_of(job->memory).text());
  }
  text += '\n';
  if (needs_path) {
    text += "python3 gets the cache only through PYTHONPATH, and loses it under -I, -E or an\n"
            "assignment. With jitstash installed in it, it would not.\n\n";
  }
  text += report.problems.empty() ? "No problem found.\n"
                                  : counted(report.problems.size(), "problem:\n", "problems:\n");
  for (const auto& [what, fix] : report.problems) {
    text += fmt::format("  {}\n    {}\n", printable(what), printable(fix));
  }
  return text;
}

Json json_of(const DoctorReport& report, const Variables& frameworks, bool needs_path) {
  Json json{{"tiers", Json::array()},          {"node", nullptr},
            {"frameworks", frameworks},        {"own_directories", report.users_directories},
            {"caches_in_home", Json::array()}, {"problems", Json::array()}};
  json["python_needs_pythonpath"] = needs_path;
  json["memory"] = {{"limit", report.memory_limit},
                    {"last_job", report.memory_job ? json_of(report.memory_job->memory) : Json()}};
  for (const auto& tier : report.tiers) {
    json["tiers"].push_back({{"path", tier.path},
                             {"state", tier.state},
                             {"file_system", tier.file_system},
                             {"writable", tier.writable},
                             {"bytes", tier.bytes},
                             {"entries", tier.entries},
                             {"entries_for_this_cpu", tier.for_this_cpu},
                             {"untrusted", tier.untrusted}});
  }
  if (const auto& node = report.node) {
    json["node"] = {{"path", node->path},
                    {"file_system", node->file_system},
                    {"bytes", node->bytes},
                    {"frameworks_path", node->frameworks_path}};
  }
  for (const auto& cache : report.in_home) {
    json["caches_in_home"].push_back(
        {{"framework", cache.framework}, {"path", cache.path}, {"bytes", cache.bytes}});
  }
  for (const auto& [what, fix] : report.problems) {
    json["problems"].push_back({{"problem", what}, {"fix", fix}});
  }
  return json;
}

} // namespace

Result<int> command_doctor(const Invocation& invocation) {
  DoctorReport report;
  Variables frameworks;
  bool needs_path = false;
  if (const auto context = invocation.context()) {
    report = DoctorReport::of(FileSystem::real(), *context, invocation.environment);
    if (invocation.install.hook_directory(FileSystem::real())) {
      frameworks = survey_python(invocation, context->settings, report);
      needs_path =
          frameworks.contains("python") && !check_hook(invocation, context->settings, report);
    }
  } else {
    report.problems.push_back(
        {context.error().message(), "Correct the setting; \"jitstash run\" refuses it."});
  }
  return print(invocation.as_json ? to_text(json_of(report, frameworks, needs_path))
                                  : text_of(report, frameworks, needs_path),
               report.problems.empty() ? 0 : 1);
}

} // namespace jitstash
