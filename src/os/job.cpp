#include "os/job.h"

#include "os/process.h"
#include "util/bytes.h"
#include "util/hash.h"
#include "util/mutex.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>
#include <vector>

namespace jitstash {
namespace {

/// Returns one node's count from a list of Slurm's. "2(x3),1" gives 2 tasks to three nodes and 1 to
/// the last.
int slurm_tasks_on(int node, std::string_view list) {
  for (const auto& item : split(list, ',')) {
    const std::size_t times = item.find("(x");
    const int nodes = times == std::string::npos ? 1 : leading_number<int>(item.substr(times + 2));
    if (node < nodes) return leading_number<int>(item);
    node -= std::max(nodes, 0);
  }
  return 0;
}

/// Returns the highest count that any launcher gives, since they nest, as in "srun torchrun".
int count_ranks_on_node(const Environment& environment) {
  const auto number = [&](const char* name) { return leading_number<int>(environment.get(name)); };
  // A batch script has SLURM_TASKS_PER_NODE too, but runs alone.
  const std::string tasks = environment.first_of(
      {"SLURM_STEP_TASKS_PER_NODE",
       environment.get("SLURM_STEP_ID").empty() ? "" : "SLURM_TASKS_PER_NODE"});
  const int flux_tasks = std::max(1, number("FLUX_JOB_SIZE"));
  return std::max({1, slurm_tasks_on(number("SLURM_NODEID"), tasks),
                   (flux_tasks - 1) / std::max(1, number("FLUX_JOB_NNODES")) + 1,
                   number("OMPI_COMM_WORLD_LOCAL_SIZE"), number("MPI_LOCALNRANKS"),
                   number("PMI_LOCAL_SIZE"), number("LOCAL_WORLD_SIZE")});
}

} // namespace

Job Job::detect(const Environment& environment) {
  const auto get = [&](std::string_view name) { return environment.get(name); };
  Job job;
  std::string node = get("PALS_NODEID");
  // Flux comes first because it often runs inside another scheduler's allocation.
  if (const auto flux = environment.first_of({"FLUX_JOB_ID_PATH", "FLUX_JOB_ID"}); !flux.empty()) {
    job.id = "flux " + flux;
    job.step = "0";
    job.nodes = leading_number<int>(get("FLUX_JOB_NNODES"));
  } else if (const auto slurm = get("SLURM_JOB_ID"); !slurm.empty()) {
    job.id = join({"slurm", get("SLURM_CLUSTER_NAME"), slurm, get("SLURM_RESTART_COUNT")}, " ");
    job.step = get("SLURM_STEP_ID");
    job.nodes = leading_number<int>(environment.first_of({"SLURM_JOB_NUM_NODES", "SLURM_NNODES"}));
    node = get("SLURM_NODEID");
  } else if (const auto pbs = get("PBS_JOBID"); !pbs.empty()) {
    job.id = join({"pbs", pbs, get("PBS_ARRAY_INDEX")}, " ");
    job.step = get("PALS_APID");
    node = environment.first_of({"PALS_NODEID", "PBS_NODENUM"});
  } else if (const auto lsf = get("LSB_JOBID"); !lsf.empty()) {
    job.id = join({"lsf", lsf, get("LSB_JOBINDEX")}, " ");
  }

  const bool from_torchrun = !get("TORCHELASTIC_RUN_ID").empty();
  job.rank = environment.first_of({from_torchrun ? "RANK" : "", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                   "PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"});
  const auto local_rank = leading_number<int>(
      environment.first_of({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
                            "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID"}));
  job.ranks_on_node = count_ranks_on_node(environment);
  job.first_on_node = local_rank == 0;
  job.on_first_node = leading_number<int>(node.empty() ? job.rank : node) == 0;
  job.scratch = environment.first_of({"FLUX_JOB_TMPDIR", "SLURM_TMPDIR", "__LSF_JOB_TMPDIR__"});
  return job;
}

Run Run::begin(Time start) {
  return {fmt::format("{}-{}", to_nanoseconds(start), random_name().substr(16)), start};
}

Run Run::of_process(FileSystem& file_system, const Environment& environment) {
  const std::string id = environment.get(k_variable);
  const Time started = file_system.now() - age_of_this_process(file_system);
  if (id.empty()) return begin(started);
  // The launcher's node may have a clock that is ahead of this one's.
  const Time launched = from_nanoseconds(leading_number<std::int64_t>(id));
  return {to_file_name(id), std::min(launched, started), true};
}

void warn_without_node(std::string_view topic, std::string_view message) {
  static auto* const warned PT_GUARDED_BY(g_process_mutex) = new std::set<std::string>;
  if (!Job::detect(Environment::of_job()).first_on_node) return;
  if (const MutexLock lock(g_process_mutex); !warned->emplace(topic).second) return;
  say(message);
}

} // namespace jitstash
