#include "cli/framework_test.h"

#include "cli/invocation.h"
#include "launcher/subprocess.h"
#include "os/files.h"
#include "util/json.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr Duration k_longest_check = std::chrono::minutes(15);

CheckRun read_outcome(const std::string& text) {
  const Json json = Json::parse(text, nullptr, false);
  CheckRun run;
  if (!json.is_object()) {
    run.error = "it ended without a result";
    return run;
  }
  run.error = json.value("error", "");
  run.version = json.value("version", "");
  run.device = json.value("device", "");
  run.result = json.value("result", "");
  if (json.value("compiles", Json()).is_number())
    run.compiles = json["compiles"].get<std::int64_t>();
  return run;
}

/// Returns what is wrong with a run under jitstash, or "" if nothing is.
std::string fault_of(const CheckRun& run, std::string_view kind, const CheckRun& stock) {
  if (!run.error.empty()) return fmt::format("the {} run failed: {}", kind, run.error);
  if (run.result != stock.result)
    return fmt::format("the {} run's result differs from stock's", kind);
  if (run.wrote_in_home) return fmt::format("the {} run wrote in home", kind);
  if (kind == "warm" && run.compiles.value_or(0) > 0) return "the warm run compiled";
  if (kind == "cold" && run.compiles == 0)
    return "the cold run shows no compile, so none was counted";
  return {};
}

} // namespace

Variables FrameworkTest::variables_in(const std::string& place, bool is_stock) const {
  const Environment caller{variables, {}};
  Variables own = variables;
  std::erase_if(own, [](const auto& one) {
    return one.first.starts_with("JITSTASH_") || one.first.starts_with("_JITSTASH_") ||
           one.first.ends_with("_CACHE_DIR") || one.first.starts_with("XDG_CACHE_");
  });
  // The caller may have loaded a module for jitstash, and may have directories of their own.
  auto search_path = split(caller.get("PYTHONPATH"), ':');
  std::erase_if(search_path, [](const auto& path) { return path.ends_with("/jitstash/_hook"); });
  own["PYTHONPATH"] = join(search_path, ":");
  for (const Declaration& declaration : declarations) {
    own.erase(declaration.variable);
    if (is_stock && !declaration.variable.empty()) own[declaration.variable] = place + "/tmp";
  }
  // Python looks for the user's packages in the real home.
  own.emplace("PYTHONUSERBASE", caller.get("HOME") + "/.local");
  own["PYTHONDONTWRITEBYTECODE"] = "1";
  own["HOME"] = place + "/home";
  own["TMPDIR"] = place + "/tmp";
  return own;
}

CheckRun FrameworkTest::run_check(const Declaration& framework, std::string_view kind) const {
  if (!on_start(kind)) return read_outcome(R"({"error": "interrupted"})");
  FileSystem& file_system = FileSystem::real();
  const File top = file_system.top();
  const std::string place = fmt::format("{}/{}-{}", directory, framework.name, kind);
  for (const char* part : {"/home", "/tmp"}) best_effort(ensure_path(top, place + part, 0700));

  std::vector<std::string> words;
  if (kind != "stock") {
    // A path is expanded once more as a setting.
    words = {launcher,
             "run",
             "--cache=all",
             "--config=/dev/null",
             "--path=" + replace_all(tiers, "$", "$$") + '/' + framework.name,
             "--local-dir=" + replace_all(place, "$", "$$") + "/node",
             "--"};
  }
  words.insert(words.end(),
               {python, fmt::format("{}/selftest/{}", parent_of(hook), framework.self_test),
                place + "/outcome.json"});
  const auto start = std::chrono::steady_clock::now();
  const auto output =
      run_helper(words, variables_in(place, kind == "stock"), deadline_in(k_longest_check));

  CheckRun run = read_outcome(read_system_file(file_system, place + "/outcome.json"));
  run.took = std::chrono::steady_clock::now() - start;
  if (!output) run.error = output.error().cause;
  const auto lines = split(output.value_or(""), '\n');
  const auto warning =
      std::ranges::find_if(lines, [](const auto& line) { return line.starts_with("jitstash:"); });
  if (warning != lines.end()) run.warning = *warning;
  run.wrote_in_home = !top.list(place + "/home").value_or(std::vector<std::string>{}).empty();
  remove_tree(top, place);
  return run;
}

FrameworkVerdict FrameworkTest::run(const Declaration& framework) const {
  FrameworkVerdict verdict{framework.title()};
  verdict.stock = run_check(framework, "stock");
  if (!verdict.stock.error.empty()) {
    verdict.reason = verdict.stock.error;
    return verdict;
  }
  verdict.status = FrameworkVerdict::Status::failed;
  for (const auto& [kind, checked] : {std::pair{"cold", &verdict.cold}, {"warm", &verdict.warm}}) {
    *checked = run_check(framework, kind);
    verdict.reason = fault_of(*checked, kind, verdict.stock);
    if (verdict.reason.empty()) continue;
    if (const auto off = framework.switched_off_by({variables, {}}); !off.empty()) {
      verdict.reason += fmt::format("; {} is set", off);
    }
    if (!checked->warning.empty()) verdict.reason += "; " + checked->warning;
    return verdict;
  }
  verdict.status = FrameworkVerdict::Status::passed;
  return verdict;
}

} // namespace jitstash
