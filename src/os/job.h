#pragma once

#include "os/environment.h"
#include "os/file_system.h"

#include <string>

namespace jitstash {

/// Holds what the scheduler and the MPI launcher say about this process. All of it is a hint:
/// launchers nest, and children inherit the outer one's variables. Unknown texts are empty.
struct Job {
  std::string id; ///< It differs for a requeued job, and between clusters.
  std::string step;
  std::string rank;
  std::string scratch; ///< This is node-local storage that the scheduler provides.
  int nodes = 0;       ///< It is 0 if it is unknown.
  int ranks_on_node = 1;
  bool on_first_node = true;
  bool first_on_node = true;

  static Job detect(const Environment& environment);
};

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
