#include "launcher/command_line.h"

#include "util/text.h"

#include <algorithm>
#include <array>

namespace jitstash {
namespace {

using namespace std::string_view_literals;
using Words = std::span<char* const>;

constexpr std::array k_rank_launchers{"srun"sv,  "mpirun"sv, "mpiexec"sv, "mpiexec.hydra"sv,
                                      "aprun"sv, "jsrun"sv,  "ibrun"sv,   "flux"sv};
constexpr std::array k_runtimes{"apptainer"sv,  "singularity"sv, "docker"sv, "podman"sv,
                                "podman-hpc"sv, "shifter"sv,     "enroot"sv, "ch-run"sv};
constexpr std::size_t k_most_programs = 16;

// Under "writable" Apptainer cannot add mount points, under "no-eval" it cannot extend a variable,
// and under "fakeroot" the program would look for root's entries.
constexpr std::array k_isolating_options{"containall"sv, "contain"sv,  "cleanenv"sv, "compat"sv,
                                         "oci"sv,        "writable"sv, "no-eval"sv,  "fakeroot"sv};
constexpr std::string_view k_isolating_letters = "Ccewf";
// These options of "apptainer exec" take no value. Any other is assumed to take one.
constexpr std::array k_switches{"allow-setuid"sv,
                                "disable-cache"sv,
                                "docker-login"sv,
                                "ipc"sv,
                                "keep-privs"sv,
                                "net"sv,
                                "no-home"sv,
                                "no-https"sv,
                                "no-init"sv,
                                "no-pid"sv,
                                "no-privs"sv,
                                "no-umask"sv,
                                "nv"sv,
                                "nvccli"sv,
                                "passphrase"sv,
                                "pid"sv,
                                "rocm"sv,
                                "sharens"sv,
                                "unsquash"sv,
                                "userns"sv,
                                "uts"sv,
                                "writable-tmpfs"sv,
                                "oom-kill-disable"sv};
constexpr std::string_view k_letters_with_value = "BHoSW";

bool is_among(std::string_view word, const auto& list) {
  return std::ranges::count(list, word) > 0;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Returns the first isolating option among those that stand before the image.
std::string isolating_option(Words options) {
  for (std::size_t i = 0; i < options.size() && options[i][0] == '-'; ++i) {
    const std::string_view word = options[i];
    if (word.starts_with("--")) {
      const std::string_view name = word.substr(2, word.find('=') - 2);
      if (is_among(name, k_isolating_options)) return std::string(word);
      const bool has_value = word.find('=') != std::string_view::npos;
      const bool takes_next = !has_value && !is_among(name, k_switches) && i + 1 < options.size() &&
                              options[i + 1][0] != '-';
      const std::string_view value = takes_next ? options[++i] : word;
      // The user's own PYTHONPATH would replace the one with the hook.
      if (name == "env" && value.find("PYTHONPATH=") != std::string_view::npos) {
        return "--env PYTHONPATH";
      }
      continue;
    }
    const std::size_t valued = word.find_first_of(k_letters_with_value);
    if (word.substr(0, valued).find_first_of(k_isolating_letters) != std::string_view::npos) {
      return std::string(word);
    }
    if (valued == word.size() - 1) ++i;
  }
  return {};
}

/// Apptainer also takes each option from a variable.
std::string isolating_variable(const Environment& environment) {
  for (const char* prefix : {"APPTAINER_", "SINGULARITY_"}) {
    for (const std::string_view option : k_isolating_options) {
      std::string name = prefix + replace_all(upper_case(option), "-", "_");
      const std::string value = lower_case(environment.get(name));
      if (!value.empty() && value != "0" && value != "false") return name;
    }
  }
  return {};
}

} // namespace

CommandLine CommandLine::of(Words words, const Environment& environment) {
  CommandLine line;
  const auto names = [](const auto& list) {
    return [&list](const char* word) { return is_among(base_name(word), list); };
  };
  const bool launches_ranks = names(k_rank_launchers)(words.front());
  if (!launches_ranks && !names(k_runtimes)(words.front())) return line;
  const auto is_launcher = [](const char* word, std::string_view next) {
    return base_name(word) == "jitstash" && next == "run";
  };
  line.has_inner_jitstash = std::ranges::adjacent_find(words, is_launcher) != words.end();

  if (launches_ranks) {
    line.rank_launcher = base_name(words.front());
    for (const std::string_view word : words.subspan(1)) {
      if (word.starts_with("--container-image")) line.runtime = "srun --container-image";
      // Python stages on each node by itself, and the words before it were the launcher's own.
      const bool is_python = base_name(word).starts_with("python");
      if (is_python) line.programs.clear();
      if (is_python || line.programs.size() == k_most_programs) break;
      if (is_among(base_name(word), k_runtimes)) line.runtime = base_name(word);
      if (!word.starts_with('-')) line.programs.emplace_back(word);
    }
    return line;
  }

  line.runtime = base_name(words.front());
  if (!line.is_apptainer()) return line;
  constexpr std::array k_actions{"exec"sv, "run"sv, "shell"sv};
  const auto action = std::ranges::find_if(words, names(k_actions));
  if (action == words.end()) return {}; // It starts no container.
  line.isolated_by = isolating_option({action + 1, words.end()});
  // A running instance takes no further mounts.
  const auto is_instance = [](std::string_view word) { return word.starts_with("instance://"); };
  if (std::ranges::any_of(words, is_instance)) line.isolated_by = "instance://";
  if (line.isolated_by.empty()) line.isolated_by = isolating_variable(environment);
  return line;
}

} // namespace jitstash
