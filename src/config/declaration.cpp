#include "config/declaration.h"

#include "config/declaration_table.h"
#include "util/text.h"

namespace jitstash {

std::string Declaration::title() const { return adapter.empty() ? name : lower_case(adapter); }

std::string Declaration::switched_off_by(const Environment& environment) const {
  const auto means_yes = [](std::string_view text) {
    const std::string word = lower_case(trim(text));
    return word != "0" && word != "false" && word != "no" && word != "off";
  };
  for (const auto& [variable_name, value] : off) {
    const std::string given = environment.get(variable_name);
    if (!given.empty() && means_yes(given) == means_yes(value)) return variable_name;
  }
  return {};
}

Result<std::vector<Declaration>> parse_declarations(const std::string& text,
                                                    const std::string& path) {
  const toml::table table = TRY(parse_toml(text, path));
  const toml::node* frameworks = table.get("framework");
  return frameworks == nullptr ? std::vector<Declaration>{} : declarations_in(*frameworks, path);
}

} // namespace jitstash
