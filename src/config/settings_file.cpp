#include "config/settings_file.h"

#include "config/declaration_table.h"
#include "config/toml.h"
#include "util/bytes.h"
#include "util/text.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_largest_file = 64 * k_kib;

Result<std::string> text_of(const toml::node& node, const SettingInfo& info,
                            const std::string& source) {
  if (const auto* text = node.as_string()) return text->get();
  if (node.is_boolean() && info.key == "imports") return node.value_or(false) ? "on" : "off";
  if (node.is_number() && !info.holds_paths()) return fmt::format("{}", node.value_or(0.0));
  const bool lists_paths = info.form == SettingInfo::Form::path_list;
  if (!node.is_array() || (!lists_paths && info.form != SettingInfo::Form::item_list)) {
    return fail(ErrorKind::invalid, source, "the value must be text in quotes");
  }
  const std::string separator = lists_paths ? ":" : ",";
  std::vector<std::string> items;
  for (const auto& element : *node.as_array()) {
    const auto* item = element.as_string();
    if (item == nullptr || item->get().find(separator) != std::string::npos) {
      return fail(ErrorKind::invalid, source,
                  fmt::format("each item must be one {} in quotes, with no '{}'",
                              lists_paths ? "path" : "value", separator));
    }
    items.push_back(item->get());
  }
  return join(items, separator);
}

} // namespace

Result<SettingsFile> read_settings_file(FileSystem& file_system, const std::string& path) {
  const File file = TRY(file_system.top().open(path, O_RDONLY));
  const std::string content = TRY(file.read_to_end(k_largest_file));
  const toml::table table = TRY(parse_toml(content, path));

  SettingsFile result{path, {}, {}};
  auto& values = result.values;
  for (const auto& [typed, node] : table) {
    const std::string place = place_of(node, path);
    const std::string key = plain_key(typed.str());
    if (key == "framework" || key == "frameworks") {
      std::ranges::move(TRY(declarations_in(node, path)), std::back_inserter(result.frameworks));
      continue;
    }
    const auto* info = find_setting(key);
    if (node.is_table()) {
      return fail(ErrorKind::invalid, place,
                  fmt::format("settings stand at the top level; remove [{}], or declare a cache "
                              "under [framework.NAME]",
                              typed.str()));
    }
    if (info == nullptr) return unknown_setting(place, typed.str());
    if (key == "config") {
      return fail(ErrorKind::invalid, place, "one settings file cannot name another");
    }
    if (std::ranges::count(values, info, &FileSetting::info) > 0) {
      return fail(ErrorKind::invalid, place, fmt::format("{} is set twice; remove one", key));
    }
    std::string source = fmt::format("{}: {}", place, key);
    std::string text = TRY(text_of(node, *info, source));
    values.push_back({info, std::move(text), std::move(source)});
  }
  return result;
}

} // namespace jitstash
