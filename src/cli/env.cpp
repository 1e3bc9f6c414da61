#include "cli/commands.h"
#include "cli/output.h"
#include "config/setting_values.h"
#include "stage/stage.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

/// Returns `text` with a backslash before each of the `special` characters.
std::string escape(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

std::string quote_sh(std::string_view text) {
  return '\'' + replace_all(text, "'", "'\\''") + '\'';
}
// csh expands history even within single quotes.
std::string quote_csh(std::string_view text) { return replace_all(quote_sh(text), "!", "'\\!'"); }
std::string quote_fish(std::string_view text) { return '\'' + escape(text, "\\'") + '\''; }
std::string quote_lua(std::string_view text) { return '"' + escape(text, "\\\"") + '"'; }
std::string quote_tcl(std::string_view text) { return '"' + escape(text, "\\\"$[]{}") + '"'; }

struct Shell {
  std::string_view names; ///< Spaces separate them.
  std::string (*quote)(std::string_view);
  std::string_view header;   ///< {0} is the quoted description, and {1} the help.
  std::string_view set;      ///< {0} is the name, and {1} is the quoted value.
  std::string_view prepend;  ///< It puts {0} first on PYTHONPATH, and leaves no empty part.
  std::string_view append{}; ///< A module file appends {1} to the list {0}.
};

// The shells' lines end in semicolons, because eval of an unquoted substitution joins them.
constexpr std::array<Shell, 5> k_shells{{
    {"sh bash zsh ksh dash", quote_sh, "", "export {0}={1};\n",
     "export PYTHONPATH={0}\"${{PYTHONPATH:+:$PYTHONPATH}}\";\n"},
    {"csh tcsh", quote_csh, "", "setenv {0} {1};\n",
     "if (! $?PYTHONPATH) setenv PYTHONPATH '';\n"
     "setenv PYTHONPATH {0}\"`printenv PYTHONPATH | sed 's/^./:&/'`\";\n"},
    {"fish", quote_fish, "", "set -gx {0} {1};\n",
     "set -gx --path PYTHONPATH {0} (string match -rv '^$' -- $PYTHONPATH);\n"},
    {"lmod lua", quote_lua, "whatis({0})\nhelp({1})\n", "setenv(\"{0}\", {1})\n",
     "prepend_path(\"PYTHONPATH\", {0})\n", "append_path(\"{0}\", {1})\n"},
    {"tcl", quote_tcl, "#%Module\nmodule-whatis {0}\nproc ModulesHelp {{}} {{ puts stderr {1} }}\n",
     "setenv {0} {1}\n", "prepend-path PYTHONPATH {0}\n", "append-path {0} {1}\n"},
}};

constexpr const char* k_module_description =
    "jitstash " JITSTASH_VERSION ": a cluster-safe cache for JIT-compiled kernels";
constexpr const char* k_module_help =
    "With this module, Python programs keep their compiled kernels in a shared cache, and not in "
    "home. 'jitstash stats' shows what that saves, 'jitstash doctor' checks the set-up, and 'man "
    "jitstash' has the rest.";

/// The install may be a virtual environment. Its bin comes last, so that it hides no user's python.
std::string search_paths(const Shell& shell, const Install& install) {
  const auto append = [&](const char* variable, const std::string& path) {
    return fmt::format(fmt::runtime(shell.append), variable, shell.quote(path));
  };
  // An empty part of MANPATH stands for the system's own pages.
  return append("PATH", install.prefix + "/bin") +
         append("MANPATH", install.prefix + "/share/man") + append("MANPATH", ":");
}

bool turns_imports_on(const Environment& environment, const Invocation& invocation) {
  const auto origins =
      setting_origins(FileSystem::real(), environment, invocation.install, invocation.flags);
  return origins && origins->contains("imports") &&
         parse_switch({origins->at("imports").text, {}}).value_or(false);
}

} // namespace

Result<int> command_env(const Invocation& invocation) {
  const std::string& shell = invocation.shell;
  const auto* chosen = std::ranges::find_if(k_shells, [&](const Shell& known) {
    return std::ranges::count(split(known.names, ' '), lower_case(trim(shell))) > 0;
  });
  if (chosen == k_shells.end()) {
    return fail(ErrorKind::invalid, "--shell",
                fmt::format("\"{}\" is not one of {}", shell, k_shell_names));
  }
  const std::string hook = TRY(invocation.hook_directory());

  // A job's own value, such as its node's scratch directory, must not end up in a module file.
  Environment environment = invocation.environment;
  environment.variables.erase("JITSTASH_LOCAL_DIR");
  std::string text = fmt::format(fmt::runtime(chosen->header), chosen->quote(k_module_description),
                                 chosen->quote(k_module_help));
  text += fmt::format(fmt::runtime(chosen->prepend), chosen->quote(hook));
  text += search_paths(*chosen, invocation.install);
  Variables variables = TRY(portable_settings(environment, invocation.flags));
  variables.emplace(k_hook_variable, "1");
  // The file may be meant for another machine, and name variables that this one lacks.
  const auto declared =
      site_declarations(FileSystem::real(), environment, invocation.install, invocation.flags);
  if (auto modules = declared.map(Stage::modules_of).value_or(""); !modules.empty()) {
    variables.emplace(Stage::k_modules_variable, std::move(modules));
  }
  if (turns_imports_on(environment, invocation)) variables.emplace(Stage::k_imports_variable, "1");
  for (const auto& [name, value] : variables) {
    if (printable(value) != value) {
      return fail(ErrorKind::invalid, name, "the value holds a control character; remove it");
    }
    text += fmt::format(fmt::runtime(chosen->set), name, chosen->quote(value));
  }
  return print(text);
}

} // namespace jitstash
