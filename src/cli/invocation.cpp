#include "cli/invocation.h"

#include "config/catalog.h"
#include "os/files.h"
#include "tier/open_tier.h"
#include "util/text.h"
#include "util/threads.h"

namespace jitstash {

Result<std::string> Invocation::absolute(const std::string& path) const {
  if (trim(path).empty()) {
    return fail(ErrorKind::invalid, "\"\"", "the path is empty; is a variable unset?");
  }
  TRY(refuse_url(path, "the path"));
  // No shell expands the ~ of --output=~/file, nor one in quotes.
  const std::string full =
      path.starts_with('~') ? TRY(environment.expand(replace_all(path, "$", "$$"))) : path;
  if (full.starts_with('/')) return tidy_path(full);
  if (environment.directory.empty()) {
    return fail(ErrorKind::invalid, path, "the working directory is gone; give the full path");
  }
  return tidy_path(environment.directory + '/' + full);
}

Result<std::string> Invocation::hook_directory() const {
  if (auto hook = install.hook_directory(FileSystem::real())) return std::move(*hook);
  return fail(ErrorKind::missing, install.prefix,
              "this install has no Python package; install jitstash with pip");
}

Result<Context> Invocation::context(bool operands_are_tiers) const {
  FileSystem& file_system = FileSystem::real();
  Flags given = flags;
  if (operands_are_tiers && !operands.empty()) {
    std::vector<std::string> paths;
    for (const auto& operand : operands) {
      TRY(absolute(operand));
      // The shell has expanded them, and a setting is expanded again.
      paths.push_back(replace_all(operand, "$", "$$"));
    }
    given["path"] = join(paths, ":");
  }
  Settings settings = TRY(load_settings(file_system, environment, install, given));
  TRY(check_stage_setting(settings));
  return Context::of(std::move(settings), Run::begin(file_system.now()), environment, install);
}

Result<std::shared_ptr<const Tier>>
Invocation::named_or_written_tier(const Context& context) const {
  const Settings& settings = context.settings;
  if (!operands.empty()) {
    auto tier = open_tier(TRY(absolute(operands.front())), context.trust);
    TRY(tier->check_is_tier());
    return tier;
  }
  if (!settings.write.empty()) return open_tier(settings.write, context.trust);
  for (const auto& tier : tiers_of(context)) {
    const auto written =
        AbandonableTask<void>(tier->path(), [tier, policy = WritePolicy::of(settings)] {
          return tier->try_writing(policy);
        }).await(deadline_in(settings.timeout));
    // A tier that is full is still the one that jobs try to write.
    if (written || written.error().kind == ErrorKind::full) return tier;
    if (!written.error().is_refusal()) return Failure(written.error());
  }
  return fail(ErrorKind::invalid, join(settings.tiers, ":"),
              "your jobs write to no tier of this path; name the tier");
}

Result<std::vector<std::shared_ptr<const Tier>>>
Invocation::usage_tiers(const Context& context) const {
  std::vector<std::shared_ptr<const Tier>> tiers;
  for (const auto& list : usage_from) {
    TRY(absolute(list));
    for (const auto& path : split(list, ':')) {
      TRY(tiers.emplace_back(open_tier(TRY(absolute(path)), context.trust))->check_is_tier());
    }
  }
  return tiers;
}

std::shared_ptr<const NodeDirectory> node_directory_of(const Context& context) {
  return NodeDirectory::open(FileSystem::real(), context.settings, context.trust,
                             context.local_candidates)
      .value_or(nullptr);
}

std::vector<std::shared_ptr<const Tier>> tiers_of(const Context& context) {
  std::vector<std::shared_ptr<const Tier>> tiers;
  tiers.reserve(context.settings.tiers.size());
  for (const auto& path : context.settings.tiers) {
    tiers.push_back(open_tier(path, context.trust));
  }
  return tiers;
}

void add_hook(Variables& variables, const Install& install) {
  const auto hook = install.hook_directory(FileSystem::real());
  if (!hook) return; // An install without the Python package serves native programs only.
  variables[k_hook_variable] = "1";
  std::string& path = variables["PYTHONPATH"];
  if (path == *hook || path.starts_with(*hook + ':')) return;
  path = path.empty() ? *hook : *hook + ':' + path; // An empty part is the working directory.
}

} // namespace jitstash
