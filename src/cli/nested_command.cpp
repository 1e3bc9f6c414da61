#include "cli/nested_command.h"

#include "config/catalog.h"
#include "launcher/command_line.h"
#include "os/files.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

/// Returns the tiers that exist and answer. Apptainer fails if it cannot bind a path.
std::vector<std::string> present_tiers(Node& node) {
  std::vector<AbandonableTask<TierDescription>> answers;
  answers.reserve(node.tiers().size());
  for (const auto& tier : node.tiers()) {
    answers.emplace_back(tier->path(), [tier] { return tier->describe(); });
  }
  const Deadline deadline = deadline_in(node.settings().timeout);
  std::vector<std::string> paths;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Tier& tier = *node.tiers()[i];
    const auto description = answers[i].await(deadline);
    if (!description) {
      node.warnings().note_read_failure(tier, description.error());
    } else if (description->kind != TierDescription::Kind::missing) {
      paths.push_back(tier.path());
    }
  }
  return paths;
}

/// Returns nothing if a path has a character that Apptainer would take for syntax.
Variables apptainer_variables(const std::string& runtime, const std::string& hook,
                              const Invocation& invocation, Node& node, const Stage& stage) {
  const std::string own_directory = parent_of(node.directory().root().path());
  const std::string& file = node.settings().file;
  std::vector<std::string> paths = present_tiers(node);
  paths.insert(paths.end(), {parent_of(hook), own_directory});
  if (stage.place() != nullptr) paths.push_back(parent_of(stage.place()->root().path()));
  if (!file.empty() && !file.starts_with("/dev/")) paths.push_back(file);
  std::ranges::sort(paths);
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  const std::string of_host = invocation.environment.get("PYTHONPATH");
  if (join(paths, "").find_first_of(",:") != std::string::npos ||
      (join(paths, "") + of_host).find_first_of("\"'$`\\}") != std::string::npos) {
    return {};
  }

  // The command "singularity" is often Apptainer, which prefers variables with its own prefix.
  const auto given = [&](const std::string& suffix) {
    return invocation.environment.first_of({"APPTAINER" + suffix, "SINGULARITY" + suffix});
  };
  if (const std::string binds = given("_BIND"); !binds.empty()) paths.insert(paths.begin(), binds);
  // Apptainer evaluates this in the container. The image's PYTHONPATH goes before the host's.
  std::string rest =
      of_host.empty() ? "${PYTHONPATH:+:$PYTHONPATH}" : ":${PYTHONPATH:-" + of_host + '}';
  if (const std::string chosen = given("ENV_PYTHONPATH"); !chosen.empty()) rest = ':' + chosen;

  // With these three, the program finds the same node directory as the launcher.
  Variables variables{{"JITSTASH_LOCAL_DIR", parent_of(own_directory)},
                      {"JITSTASH_CONFIG", file.empty() ? "/dev/null" : file},
                      {Install::k_owner_variable, std::to_string(invocation.install.owner)}};
  for (const std::string& prefix : {std::string("APPTAINER"), upper_case(runtime)}) {
    variables[prefix + "_BIND"] = join(paths, ",");
    variables[prefix + "ENV_PYTHONPATH"] = hook + rest;
  }
  return variables;
}

bool needs_staging(const CommandLine& line, const Invocation& invocation,
                   const Settings& settings) {
  return std::ranges::any_of(line.programs, [&](const std::string& program) {
    const auto names = staged_for(FileSystem::real(), settings, invocation.environment, program);
    return !names.empty() && names.front() != "none";
  });
}

} // namespace

Variables reach_nested_command(const Invocation& invocation, Node& node, const Stage& stage) {
  const CommandLine line = CommandLine::of(invocation.command, invocation.environment);
  if (line.has_inner_jitstash || node.settings().cache == CacheMode::none) return {};
  const auto warn = [&](const std::string& message) {
    node.warnings().warn("nested command", message, true);
    return Variables{};
  };
  if (!line.rank_launcher.empty() &&
      (line.is_apptainer() ||
       (line.runtime.empty() && needs_staging(line, invocation, node.settings())))) {
    return warn(fmt::format("{0} starts {1} on nodes that this launcher cannot prepare, so nothing "
                            "is shared there. Write \"{0} ... jitstash run -- {2} ...\".",
                            line.rank_launcher,
                            line.is_apptainer() ? "a container" : "a native program",
                            line.is_apptainer() ? line.runtime : "PROGRAM"));
  }
  if (line.runtime.empty()) return {};

  const auto hook = invocation.install.hook_directory(FileSystem::real());
  if (line.is_apptainer() && line.isolated_by.empty() && hook) {
    auto variables = apptainer_variables(line.runtime, *hook, invocation, node, stage);
    if (!variables.empty()) return variables;
  }
  return warn(fmt::format(
      "the cache does not reach into {}'s container{}, so nothing is shared there. Install "
      "jitstash in the image, mount the tier, and write \"{} ... IMAGE jitstash run --path TIER -- "
      "PROGRAM\".",
      line.runtime, line.isolated_by.empty() ? "" : " under " + line.isolated_by, line.runtime));
}

} // namespace jitstash
