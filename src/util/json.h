#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace jitstash {

using Json = nlohmann::ordered_json;

/// Returns indented ASCII, with a final newline. Bytes that are not UTF-8, as in some paths, become
/// U+FFFD.
inline std::string to_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

} // namespace jitstash
