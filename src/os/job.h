#pragma once

#include "os/environment.h"
#include "os/file_system.h"

#include <string>
#include <vector>

namespace jitstash {

/// Holds what the scheduler and the MPI launcher say about this process. All of it is a hint:
/// launchers nest, and children inherit the outer one's variables. Unknown texts are empty.
struct Job {
  std::string id; ///< It names the allocation. It differs for a requeued job, and between clusters.
  std::string step;
  std::string number; ///< Users know the job step by this, such as "4711.0".
  std::string rank;
  std::string
      scratch; ///< This is node-local storage that the scheduler provides for the whole job.
  std::string scratch_of_step; ///< This storage is removed at the end of the step.
  std::string host_file;       ///< It lists the allocation's hosts, where no variable counts them.
  int nodes = 0;               ///< It is 0 if it is unknown.
  bool counts_only_step = false; ///< `nodes` are the step's, and the allocation may have more.
  int ranks_on_node = 1;
  bool has_node_number = false;
  bool on_first_node = true; ///< With no node number, only rank 0 can tell that it is.
  bool first_on_node = true;

  static Job detect(const Environment& environment);

  /// Returns what names the step among those of all jobs, or "" outside a step.
  [[nodiscard]] std::string id_of_step() const { return step.empty() ? "" : id + ' ' + step; }

  /// Returns a user's file name with each %r replaced by the rank.
  [[nodiscard]] std::string with_rank(std::string_view path) const;

  /// Returns the number of nodes in the whole allocation, or 0 if nothing tells. It may read a
  /// shared file, so only one rank should ask.
  [[nodiscard]] int count_allocated_nodes(FileSystem& file_system) const;
};

/// Returns the number of nodes in each component of a heterogeneous Slurm job, or else nothing.
std::vector<int> slurm_components(const Environment& environment);

/// A Run is one `jitstash run`, or one process that has no launcher, with all that it starts.
struct Run {
  /// This variable carries the run's id to child processes. It is not a setting.
  static constexpr const char* k_variable = "_JITSTASH_RUN";

  std::string id;
  Time start;
  bool inherited = false; ///< Another process began it, perhaps on another node.

  static Run begin(Time start);
  /// Returns the launcher's run, or else one that began when this process did.
  static Run of_process(FileSystem& file_system, const Environment& environment);
};

/// Warns where there is no node directory through which the ranks could agree on who does. It
/// prints one message for each topic and process, and only in the node's first rank.
void warn_without_node(std::string_view topic, std::string_view message);

} // namespace jitstash
