#include "cli/command_table.h"
#include "cli/output.h"
#include "config/setting_table.h"
#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

constexpr const char* k_page = R"roff(.TH JITSTASH 1 "" "jitstash {version}" "User Commands"
.nh
.ad l
.SH NAME
jitstash \- {description}
.SH SYNOPSIS
.B jitstash run
.RI [ settings ]
.B \-\-
.IR CMD ...
.br
.B jitstash
.I COMMAND
.RI [ options ]
.SH DESCRIPTION
.B jitstash
keeps the caches of JIT frameworks out of your home directory, for programs that nobody edits.
Programs use a directory on their node.
New entries go, as a few immutable files, to a
.IR tier :
a directory on a shared file system, from which later jobs on any node are warm.
Storage that fails costs a compile, never the job.
.SH COMMANDS
Each takes
.BR \-\-help ,
which also lists the settings that it takes as flags.
{commands}.SH SETTINGS
Each is a flag, a variable and a key of the settings file, in that order of precedence.
{settings}.SH EXIT STATUS
That of
.B run
is the command's.
.TP
.B 1
Damage remains, a problem was found, or a tier could not be read.
.TP
.B 123
The command succeeded under
.BR "\-\-on\-miss fail" ,
but compiled something or was not seen.
.TP
.B 125
A wrong setting, or another error of jitstash.
.TP
.BR 126 ", " 127
The command cannot run, or does not exist.
.SH SEE ALSO
.BR srun (1),
.BR sbcast (1),
and the manual in the docs directory of the source.
)roff";

/// Escapes the text, so that roff prints it as it can be typed.
std::string roff(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
}

std::string tagged_paragraph(std::string_view tag, std::string_view value, std::string_view text) {
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(tag), roff(value), roff(text));
}

std::string describe_command(const Command& command) {
  Invocation unused;
  const auto app = command.parser(unused);
  std::string text = fmt::format(".TP\n.B {}\n{}.\n.RS\n", command.name, roff(command.summary));
  for (const CLI::Option* option : app->get_options()) {
    const bool is_setting = option->get_group() == k_settings_group || option->get_group().empty();
    if (option == app->get_help_ptr() || is_setting) continue;
    const bool is_operand = !option->nonpositional();
    text += is_operand
                ? tagged_paragraph("", option->get_name(true), option->get_description())
                : tagged_paragraph(replace_all(option->get_name(false, true), ",", ", "),
                                   option->get_items_expected() > 0 ? option->get_type_name() : "",
                                   option->get_description());
  }
  return text + fmt::format(".PP\n.nf\n{}\n.fi\n.RE\n", roff(command.examples));
}

std::string describe_setting(const SettingInfo& info) {
  std::string text =
      fmt::format("{}.\nVariable: {}. Key: {}.", info.help, info.variable(), info.key);
  if (!info.default_text.empty()) text += fmt::format("\nDefault: {}.", info.default_text);
  return tagged_paragraph(info.flag(), info.value_name, text);
}

} // namespace

Result<int> command_manual(const Invocation& /*invocation*/) {
  std::string commands;
  for (const Command& command : all_commands()) {
    if (!command.is_hidden()) commands += describe_command(command);
  }
  std::string settings;
  for (const SettingInfo& info : all_settings()) settings += describe_setting(info);
  return print(fmt::format(k_page, fmt::arg("version", JITSTASH_VERSION),
                           fmt::arg("description", roff(k_description)),
                           fmt::arg("commands", commands), fmt::arg("settings", settings)),
               0);
}

} // namespace jitstash
