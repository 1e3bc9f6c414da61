#include "cli/commands.h"
#include "cli/framework_test.h"
#include "cli/output.h"
#include "config/catalog.h"
#include "launcher/subprocess.h"
#include "node/node_directory.h"
#include "os/files.h"
#include "os/machine.h"
#include "util/text.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <csignal>

namespace jitstash {
namespace {

using Status = FrameworkVerdict::Status;

volatile std::sig_atomic_t g_signal = 0;

/// Makes a directory with a new name, and removes it with its content at the end of the scope.
class TemporaryDirectory {
public:
  explicit TemporaryDirectory(const std::string& parent)
      : m_path(fmt::format("{}/jitstash-selftest-{}", parent, random_name().substr(24))) {}
  TemporaryDirectory(TemporaryDirectory&&) = delete;
  ~TemporaryDirectory() { remove_tree(FileSystem::real().top(), m_path); }

  /// Returns the type of its file system.
  [[nodiscard]] Result<std::string> make() const {
    if (m_path.find(':') != std::string::npos) {
      return fail(ErrorKind::invalid, parent_of(m_path),
                  "a tier's path cannot hold a colon; name another");
    }
    const auto made = ensure_directory(FileSystem::real().top(), m_path, 0700);
    if (made) return TRY(made->volume()).type;
    return fail(ErrorKind::invalid, parent_of(m_path),
                fmt::format("cannot make a directory there ({}); name one that you can write",
                            made.error().cause));
  }
  [[nodiscard]] const std::string& path() const { return m_path; }

private:
  std::string m_path;
};

Result<std::string> find_local_storage(const Context& context) {
  if (const std::string& named = context.settings.local_dir; !named.empty()) {
    TRY(NodeDirectory::ensure_local_dir(FileSystem::real().top(), named));
    return named;
  }
  for (const auto& path : context.local_candidates) {
    const auto place = FileSystem::real().top().directory(path, Links::follow);
    const Volume volume = place ? place->volume().value_or(Volume{}) : Volume{};
    if (volume.is_local && volume.runs_code && try_writing(*place)) return path;
  }
  return fail(ErrorKind::missing, join(context.local_candidates, ", "),
              "none is local, writable and allowed to run code; give one with --local-dir");
}

Result<std::vector<Declaration>> choose(std::vector<Declaration> frameworks,
                                        const std::vector<std::string>& wanted) {
  std::erase_if(frameworks, [](const Declaration& one) { return one.self_test.empty(); });
  std::ranges::sort(frameworks, {}, &Declaration::title);
  if (wanted.empty()) return frameworks;
  std::vector<std::string> names;
  std::ranges::transform(frameworks, std::back_inserter(names), &Declaration::title);
  std::vector<Declaration> chosen;
  for (const auto& typed : wanted) {
    const std::string name = lower_case(trim(typed));
    const auto found = std::ranges::find(frameworks, name, &Declaration::title);
    if (found == frameworks.end()) {
      return fail(ErrorKind::invalid, typed,
                  "there is no such framework; " + suggestion(name, names, "frameworks"));
    }
    if (std::ranges::count(chosen, *found) == 0) chosen.push_back(*found);
  }
  return chosen;
}

const char* name_of(Status status) {
  if (status == Status::passed) return "passed";
  return status == Status::failed ? "failed" : "skipped";
}

Json json_of(const std::vector<FrameworkVerdict>& verdicts, const std::string& machine) {
  const auto count = [](const CheckRun& run) {
    return run.result.empty() ? Json() : Json(run.compiles.value_or(0));
  };
  const auto seconds = [](const CheckRun& run) {
    return run.result.empty() ? Json() : Json(to_seconds(run.took));
  };
  const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  Json frameworks = Json::array();
  for (const FrameworkVerdict& one : verdicts) {
    frameworks.push_back({{"name", one.name},
                          {"version", text(one.stock.version)},
                          {"device", text(one.stock.device)},
                          {"status", name_of(one.status)},
                          {"cold_compiles", count(one.cold)},
                          {"warm_compiles", count(one.warm)},
                          {"cold_seconds", seconds(one.cold)},
                          {"warm_seconds", seconds(one.warm)},
                          {"reason", text(one.reason)}});
  }
  return {{"frameworks", frameworks}, {"machine", machine}};
}

std::string text_of(const std::vector<FrameworkVerdict>& verdicts, const std::string& machine) {
  const auto cell = [](const CheckRun& run) {
    if (run.result.empty()) return std::string();
    const std::string count = run.compiles ? std::to_string(*run.compiles) : "-";
    return fmt::format("{}, {:.1f} s", count, to_seconds(run.took));
  };
  Table table({"FRAMEWORK", "VERSION", "DEVICE", ">COLD COMPILES", ">WARM COMPILES", "VERDICT"});
  std::string summary;
  for (const FrameworkVerdict& one : verdicts) {
    const std::string verdict = name_of(one.status) + (one.reason.empty() ? "" : ": " + one.reason);
    table.add(
        {one.name, one.stock.version, one.stock.device, cell(one.cold), cell(one.warm), verdict});
    if (one.status == Status::skipped) continue;
    summary += printable(fmt::format("  {} {} on {}: {}", one.name, one.stock.version,
                                     one.stock.device, verdict)) +
               '\n';
  }
  if (summary.empty()) summary = "  No framework has run. Name their Python with --python.\n";
  return fmt::format("{}\nFor a bug report:\n  {}\n{}", table.text(), printable(machine), summary);
}

Result<std::string> describe_python(const Invocation& invocation, Duration timeout) {
  const char* code =
      "import sys; assert sys.version_info >= (3, 10); print(sys.version.split()[0])";
  const auto output = run_helper({invocation.python, "-B", "-c", code},
                                 invocation.environment.variables, deadline_in(timeout));
  const auto lines = split(output.value_or(""), '\n');
  if (!lines.empty()) return "Python " + lines.back();
  return fail(ErrorKind::invalid, invocation.python,
              "this is no working Python 3.10 or later; name one with --python");
}

} // namespace

Result<int> command_selftest(const Invocation& invocation) {
  const Context context = TRY(invocation.context());
  const std::vector<Declaration> declarations = catalog(context.settings);
  const std::vector<Declaration> frameworks = TRY(choose(declarations, invocation.operands));
  const std::string hook = TRY(invocation.hook_directory());
  const std::string python = TRY(describe_python(invocation, context.settings.timeout));

  // The run that is under way ends first, so that the directories can be removed.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    std::ignore = std::signal(number, [](int caught) { g_signal = caught; });
  }
  const TemporaryDirectory local(TRY(find_local_storage(context)));
  const std::string local_type = TRY(local.make());
  const TemporaryDirectory shared(
      invocation.directory.empty() ? local.path() : TRY(invocation.absolute(invocation.directory)));
  const std::string shared_type = TRY(shared.make());

  std::vector<FrameworkVerdict> verdicts;
  const auto show_progress = [&](std::string_view run) {
    if (g_signal == 0 && !invocation.as_json) {
      say(fmt::format("[{}/{}] {}, {}", verdicts.size() + 1, frameworks.size(),
                      frameworks[verdicts.size()].title(), run));
    }
    return g_signal == 0;
  };
  const FrameworkTest test{TRY(FileSystem::real().top().link_target("/proc/self/exe")),
                           invocation.python,
                           hook,
                           local.path(),
                           shared.path(),
                           invocation.environment.variables,
                           declarations,
                           show_progress};
  verdicts.reserve(frameworks.size());
  for (const Declaration& framework : frameworks) verdicts.push_back(test.run(framework));
  if (g_signal != 0) return 128 + g_signal;

  utsname system{};
  uname(&system);
  const std::string driver(trim(gpu_driver_identity(FileSystem::real())));
  const std::string machine =
      fmt::format("jitstash {}, {}, Linux {} {}, {}, GPU driver {}, node on {}, tier on {}",
                  JITSTASH_VERSION, python, system.release, system.machine, libc_identity(),
                  driver.empty() ? "none" : driver, local_type, shared_type);
  const auto with = [&](Status status) {
    return std::ranges::count(verdicts, status, &FrameworkVerdict::status);
  };
  // A framework that was asked for by name must not be skipped.
  const auto missed =
      with(Status::failed) + (invocation.operands.empty() ? 0 : with(Status::skipped));
  return print(invocation.as_json ? to_text(json_of(verdicts, machine))
                                  : text_of(verdicts, machine),
               missed == 0 && with(Status::passed) > 0 ? 0 : 1);
}

} // namespace jitstash
