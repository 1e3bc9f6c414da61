#pragma once

#include "os/environment.h"

#include <span>
#include <string>
#include <vector>

namespace jitstash {

/// Says what a command goes on to start, as far as its words show.
struct CommandLine {
  /// The command is this launcher of ranks, such as srun, or else this is empty.
  std::string rank_launcher;
  /// The command, or what its launcher starts, is this container runtime, or else this is empty.
  std::string runtime;
  /// This option or variable keeps the host's files or variables out of an Apptainer container.
  std::string isolated_by;
  /// A later word is jitstash itself, which then does what is needed further in.
  bool has_inner_jitstash = false;
  /// These words after the launcher may name the program that it starts.
  std::vector<std::string> programs;

  static CommandLine of(std::span<char* const> words, const Environment& environment);

  [[nodiscard]] bool is_apptainer() const {
    return runtime == "apptainer" || runtime == "singularity";
  }
};

} // namespace jitstash
