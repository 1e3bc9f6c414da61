#include "config/declaration.h"

#include "config/declaration_table.h"

namespace jitstash {

Result<std::vector<Declaration>> parse_declarations(const std::string& text,
                                                    const std::string& path) {
  const toml::table table = TRY(parse_toml(text, path));
  const toml::node* frameworks = table.get("framework");
  return frameworks == nullptr ? std::vector<Declaration>{} : declarations_in(*frameworks, path);
}

} // namespace jitstash
