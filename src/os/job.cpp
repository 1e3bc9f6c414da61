#include "os/job.h"

#include "os/files.h"
#include "os/process.h"
#include "util/bytes.h"
#include "util/hash.h"
#include "util/mutex.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <numeric>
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

int number_in(const Environment& environment, std::string_view name) {
  return leading_number<int>(environment.get(name));
}

int slurm_ranks_on_node(const Environment& environment) {
  // A batch script has SLURM_TASKS_PER_NODE too, but runs alone.
  const bool is_step = !environment.get("SLURM_STEP_ID").empty();
  return slurm_tasks_on(
      number_in(environment, "SLURM_NODEID"),
      environment.first_of({"SLURM_STEP_TASKS_PER_NODE", is_step ? "SLURM_TASKS_PER_NODE" : ""}));
}

/// Flux has no variable for it, and spreads tasks evenly by default.
int flux_ranks_on_node(const Environment& environment) {
  const int tasks = std::max(1, number_in(environment, "FLUX_JOB_SIZE"));
  return (tasks - 1) / std::max(1, number_in(environment, "FLUX_JOB_NNODES")) + 1;
}

/// Names the variables that a launcher gives each rank. An empty name means that it has none.
struct Launcher {
  std::string_view only_with; ///< The other names count only if this variable is set.
  std::string_view rank;
  std::string_view local_rank;
  std::string_view ranks_on_node;
  std::string_view node;
  int (*count_ranks_on_node)(const Environment&) = nullptr;
};

// Launchers nest, as in "srun torchrun", so the inner ones come first.
constexpr auto k_launchers = std::to_array<Launcher>({
    {"TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK"},
    {"", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", ""},
    {"", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_LOCAL_SIZE", ""},
    {"", "PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", ""},
    {"", "PALS_RANKID", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_NODEID"},
    {"", "PMI_ID", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", ""},
    {"", "FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID", "", "", flux_ranks_on_node},
    {"", "SLURM_PROCID", "SLURM_LOCALID", "", "SLURM_NODEID", slurm_ranks_on_node},
    // Training scripts also set this one by hand, for launchers that have no such variable.
    {"", "", "", "LOCAL_WORLD_SIZE", ""},
    // Each pod of an indexed Job has its own storage, and so counts as a node.
    {"KUBERNETES_SERVICE_HOST", "JOB_COMPLETION_INDEX", "", "", "JOB_COMPLETION_INDEX"},
});

void read_ranks(Job& job, const Environment& environment) {
  std::string node;
  std::string local_rank;
  for (const Launcher& launcher : k_launchers) {
    if (!launcher.only_with.empty() && environment.get(launcher.only_with).empty()) continue;
    // A node number counts only from the innermost launcher. An outer one's may be inherited.
    if (job.rank.empty()) node = environment.get(launcher.node);
    if (job.rank.empty()) job.rank = environment.get(launcher.rank);
    if (local_rank.empty()) local_rank = environment.get(launcher.local_rank);
    const int ranks = launcher.count_ranks_on_node != nullptr
                          ? launcher.count_ranks_on_node(environment)
                          : number_in(environment, launcher.ranks_on_node);
    job.ranks_on_node = std::max(job.ranks_on_node, ranks);
  }
  if (job.rank.empty()) node = environment.first_of({"SLURM_NODEID", "PALS_NODEID", "PBS_NODENUM"});
  job.first_on_node = leading_number<int>(local_rank) == 0;
  job.has_node_number = !node.empty();
  job.on_first_node = leading_number<int>(job.has_node_number ? node : job.rank) == 0;
}

/// Each "flux run" is a job of its own. Its allocation is the instance that it runs in.
void read_flux(Job& job, const Environment& environment) {
  const std::string path = environment.first_of({"FLUX_JOB_ID_PATH", "FLUX_JOB_ID"});
  const std::string instance = parent_of(path);
  const bool is_nested = instance.size() > 1;
  job.id = "flux " + (is_nested ? instance : path);
  job.step = path.substr(path.rfind('/') + 1);
  job.nodes = number_in(environment, "FLUX_JOB_NNODES");
  job.counts_only_step = is_nested;
  (is_nested ? job.scratch_of_step : job.scratch) = environment.get("FLUX_JOB_TMPDIR");
}

void read_slurm(Job& job, const Environment& environment) {
  job.id = join({"slurm", environment.get("SLURM_CLUSTER_NAME"), environment.get("SLURM_JOB_ID"),
                 environment.get("SLURM_RESTART_COUNT")},
                " ");
  job.step = environment.get("SLURM_STEP_ID");
  const std::vector<int> components = slurm_components(environment);
  job.nodes =
      components.empty()
          ? leading_number<int>(environment.first_of({"SLURM_JOB_NUM_NODES", "SLURM_NNODES"}))
          : std::reduce(components.begin(), components.end());
}

void read_pbs(Job& job, const Environment& environment) {
  job.id = join({"pbs", environment.get("PBS_JOBID"), environment.get("PBS_ARRAY_INDEX")}, " ");
  job.step = environment.get("PALS_APID");
  job.host_file = environment.get("PBS_NODEFILE");
}

void read_lsf(Job& job, const Environment& environment) {
  job.id = join({"lsf", environment.get("LSB_JOBID"), environment.get("LSB_JOBINDEX")}, " ");
  job.host_file = environment.get("LSB_DJOB_HOSTFILE");
}

struct Scheduler {
  std::string_view job_variable;
  void (*read)(Job&, const Environment&);
};

// Flux comes first, because it often runs inside another scheduler's allocation.
constexpr auto k_schedulers = std::to_array<Scheduler>({
    {"FLUX_JOB_ID", read_flux},
    {"SLURM_JOB_ID", read_slurm},
    {"PBS_JOBID", read_pbs},
    {"LSB_JOBID", read_lsf},
});

} // namespace

std::vector<int> slurm_components(const Environment& environment) {
  constexpr int k_most_components = 128; // Slurm allows no more.
  const int count = std::min(number_in(environment, "SLURM_HET_SIZE"), k_most_components);
  std::vector<int> nodes(static_cast<std::size_t>(std::max(count, 0)));
  for (std::size_t group = 0; group < nodes.size(); ++group) {
    nodes[group] = std::clamp(
        number_in(environment, fmt::format("SLURM_JOB_NUM_NODES_HET_GROUP_{}", group)), 0, 1 << 20);
  }
  return nodes;
}

Job Job::detect(const Environment& environment) {
  Job job;
  const auto* scheduler = std::ranges::find_if(k_schedulers, [&](const Scheduler& one) {
    return !environment.get(one.job_variable).empty();
  });
  if (scheduler != k_schedulers.end()) {
    scheduler->read(job, environment);
    job.number = environment.get(scheduler->job_variable);
    if (!job.step.empty() && job.step != job.number) job.number += '.' + job.step;
  }
  if (job.scratch.empty())
    job.scratch = environment.first_of({"SLURM_TMPDIR", "__LSF_JOB_TMPDIR__"});
  read_ranks(job, environment);
  return job;
}

std::string Job::with_rank(std::string_view path) const {
  return replace_all(path, "%r", rank.empty() ? "0" : to_file_name(rank));
}

int Job::count_allocated_nodes(FileSystem& file_system) const {
  if (host_file.empty()) return counts_only_step ? 0 : nodes;
  const auto hosts = split(read_system_file(file_system, host_file), '\n');
  return static_cast<int>(std::set(hosts.begin(), hosts.end()).size());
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
