#include "config/toml.h"

#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {

Result<toml::table> parse_toml(const std::string& content, const std::string& path) {
  if (content.find('\0') != std::string::npos) {
    return fail(ErrorKind::invalid, path, "this is not UTF-8 text; save it as UTF-8");
  }
  try {
    return toml::parse(content);
  } catch (const toml::parse_error& error) {
    // Text that is copied from a web page often has them, and no editor shows them.
    const char* unseen = content.find("\xC2\xA0") == std::string::npos
                             ? ""
                             : " (the file has no-break spaces; retype them)";
    return fail(ErrorKind::invalid, fmt::format("{}:{}", path, error.source().begin.line),
                fmt::format("{}{}; the file is TOML in UTF-8, with lines like path = \"/a:/b\"",
                            error.description(), unseen));
  }
}

std::string place_of(const toml::node& node, const std::string& path) {
  return fmt::format("{}:{}", path, node.source().begin.line);
}

std::string plain_key(std::string_view typed) { return replace_all(lower_case(typed), "-", "_"); }

} // namespace jitstash
