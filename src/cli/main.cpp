#include "cli/command_table.h"
#include "cli/output.h"
#include "util/text.h"

#include <algorithm>

namespace jitstash {
namespace {

Failure usage_error(const std::string& cause, const std::string& command) {
  return fail(ErrorKind::invalid, cause,
              "see \"jitstash " + command + (command.empty() ? "" : " ") + "--help\"");
}

/// If the arguments ask for help, this prints it and returns the exit status.
Result<std::optional<int>> parse_arguments(CLI::App& app, std::span<char*> arguments,
                                           const std::string& command) {
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return usage_error(error.what(), command);
  }
  return std::nullopt;
}

Result<int> without_command(std::span<char*> arguments) {
  if (arguments.size() > 1 && arguments[1][0] != '-') return unknown_command(arguments[1]);
  const auto app = top_parser();
  if (const auto status = TRY(parse_arguments(*app, arguments, ""))) return *status;
  return print(app->help());
}

Result<int> dispatch(std::span<char*> arguments) {
  const std::string name = arguments.size() > 1 ? arguments[1] : "";
  const Command* command = find_command(name);
  if (command == nullptr) return without_command(arguments);

  Invocation given;
  // CLI11 gives some words a meaning of its own, such as "++" and "[a,b]"; CMD's are CMD's.
  const auto separator =
      name == "run" ? std::ranges::find(arguments, std::string_view("--")) : arguments.end();
  // Every rank pays for this, so only the chosen command is set up, and none for a plain "run --".
  if (separator == arguments.end() || separator != arguments.begin() + 2) {
    const auto app = command->parser(given);
    if (const auto status = TRY(parse_arguments(*app, {arguments.begin() + 1, separator}, name))) {
      return *status;
    }
  }

  if (name == "run") {
    // Without "--", CMD starts at the first word that is no option.
    const auto before = static_cast<std::ptrdiff_t>(given.operands.size());
    const auto start =
        before == 0 && separator != arguments.end() ? separator + 1 : separator - before;
    if (start == arguments.end()) return usage_error("nothing to run", name);
    given.command = {start, arguments.end()};
  }
  given.arguments = arguments;
  given.environment = Environment::current();
  given.install = Install::of_program(FileSystem::real());
  return command->run(given);
}

} // namespace
} // namespace jitstash

int main(int argc, char** argv) {
  try {
    const auto status = jitstash::dispatch({argv, static_cast<std::size_t>(argc)});
    if (status) return *status;
    jitstash::say(status.error().message());
  } catch (const std::exception& error) {
    jitstash::say(error.what());
  }
  return jitstash::k_own_error;
}
