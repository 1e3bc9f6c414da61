#include "memory/setup.h"

#include "config/capacity.h"
#include "config/settings.h"
#include "os/job.h"
#include "util/text.h"

#include <fmt/format.h>

namespace jitstash::memory {

Result<Limits> Limits::load(std::string_view memory_limit) {
  FileSystem& file_system = FileSystem::real();
  const Environment environment = Environment::of_job();
  const Settings settings =
      TRY(load_settings(file_system, environment, Install::of_library(file_system),
                        {{"memory_limit", std::string(memory_limit)}}));
  // A launcher has warned already.
  if (const auto problem = settings.memory_limit.problem();
      problem && memory_limit.empty() && environment.get(Run::k_variable).empty()) {
    warn_without_node("memory limit", problem->message());
  }
  return Limits{limit_in_bytes(settings.memory_limit, file_system, environment),
                settings.max_handles};
}

Limits Limits::load_or_default() {
  const auto limits = load();
  if (limits) return *limits;
  warn_of_wrong_setting(limits.error(), "The memory budget is the default one");
  const Settings defaults;
  return {limit_in_bytes(defaults.memory_limit, FileSystem::real(), Environment::of_job()),
          defaults.max_handles};
}

SharedClaims join_worker_group(std::uint64_t limit) {
  auto memory = GroupMemory::join();
  if (!memory) {
    warn_without_node(
        "memory",
        fmt::format("cannot share memory with workers ({}); CloudVolumes and forked workers cache "
                    "nothing, and each spawned one has the whole limit.",
                    memory.error().cause));
  }
  return {memory ? std::move(*memory) : GroupMemory::alone(), limit};
}

} // namespace jitstash::memory
