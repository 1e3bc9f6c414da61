#include "config/declaration_table.h"

#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace jitstash {
namespace {

constexpr std::size_t k_longest_framework_name = 24;

template <class Value> using Key = std::pair<std::string_view, Value Declaration::*>;

constexpr auto k_lists = std::to_array<Key<std::vector<std::string>>>({
    {"packages", &Declaration::packages},
    {"home_caches", &Declaration::home_caches},
    {"files", &Declaration::files},
    {"depends_on", &Declaration::depends_on},
    {"unshared_with", &Declaration::unshared_with},
    {"without_adapter", &Declaration::without_adapter},
    {"programs", &Declaration::programs},
    {"libraries", &Declaration::libraries},
    {"modules", &Declaration::modules},
});
constexpr auto k_flags = std::to_array<Key<bool>>({
    {"ends_with_run", &Declaration::ends_with_run},
    {"in_place", &Declaration::in_place},
    {"executable", &Declaration::executable},
    {"needs_variant", &Declaration::needs_variant},
    {"harvest_unfilled", &Declaration::harvest_unfilled},
    {"makes_directory", &Declaration::makes_directory},
    {"shares_when_off", &Declaration::shares_when_off},
});

/// Returns null if the key is not among these.
template <class Value, std::size_t Count>
Value Declaration::* member_for(std::string_view key, const std::array<Key<Value>, Count>& keys) {
  const auto* found = std::ranges::find(keys, key, &Key<Value>::first);
  return found != keys.end() ? found->second : nullptr;
}

bool consists_of(std::string_view text, std::string_view more) {
  const std::string allowed = "abcdefghijklmnopqrstuvwxyz0123456789_" + std::string(more);
  return !text.empty() && lower_case(text).find_first_not_of(allowed) == std::string::npos;
}

/// Reads the keys of one table.
class DeclarationReader {
public:
  DeclarationReader(std::string name, std::string path) : m_path(std::move(path)) {
    m_result.name = std::move(name);
  }

  Result<Declaration> read(const toml::table& table) {
    for (const auto& [typed, node] : table) {
      m_source = fmt::format("{}: {}", place_of(node, m_path), typed.str());
      TRY(read_key(plain_key(typed.str()), node));
    }
    m_source = fmt::format("{}: [framework.{}]", place_of(table, m_path), m_result.name);
    const bool has_effect = !m_result.off.empty() || !m_result.adapter.empty();
    if (m_result.variable.empty() && (!m_result.files.empty() || !has_effect)) {
      return refuse("name the variable that moves its cache, as in variable = \"TOOL_CACHE_DIR\"");
    }
    if (m_result.ends_with_run && !m_result.files.empty()) {
      return refuse("files are shared, so they outlive the run; remove files or ends_with_run");
    }
    return m_result;
  }

private:
  [[nodiscard]] Failure refuse(std::string cause) const {
    return fail(ErrorKind::invalid, m_source, std::move(cause));
  }

  Result<void> read_key(const std::string& key, const toml::node& node) {
    if (const auto list = member_for(key, k_lists)) {
      m_result.*list = TRY(list_in(node));
      for (const auto& item : m_result.*list) TRY(check_item(key, item));
    } else if (const auto flag = member_for(key, k_flags)) {
      if (!node.is_boolean()) return refuse("the value must be true or false, with no quotes");
      m_result.*flag = node.value_or(false);
    } else if (key == "set" || key == "off") {
      (key == "set" ? m_result.set : m_result.off) = TRY(variables_in(node));
    } else if (key == "variable") {
      m_result.variable = TRY(variable_named(node.value_or("")));
    } else if (key == "adapter") {
      m_result.adapter = node.value_or("");
      TRY(check_item("modules", m_result.adapter));
    } else if (key == "self_test") {
      m_result.self_test = node.value_or("");
      TRY(check_item("modules", m_result.self_test));
    } else if (key == "key_version") {
      m_result.key_version = node.value_exact<std::int64_t>().value_or(0);
      if (m_result.key_version < 1) return refuse("write a number from 1 up, with no quotes");
    } else {
      std::vector<std::string> keys{"variable", "adapter", "self_test",
                                    "set",      "off",     "key_version"};
      for (const auto& known : k_lists) keys.emplace_back(known.first);
      for (const auto& known : k_flags) keys.emplace_back(known.first);
      return refuse("there is no such key; " + suggestion(key, keys, "keys"));
    }
    return {};
  }

  [[nodiscard]] Result<std::string> variable_named(std::string_view name) const {
    name = trim(name);
    if (!consists_of(name, "")) return refuse("write a variable's name in quotes, with no $");
    if (name == "HOME") return refuse("programs keep their HOME; name the cache's own variable");
    return std::string(name);
  }

  [[nodiscard]] Result<std::vector<std::string>> list_in(const toml::node& node) const {
    const auto one = [&](const toml::node& item) -> Result<std::string> {
      std::string text(trim(item.value_or(std::string())));
      if (text.empty()) return refuse("the value must be text in quotes, or a list of such");
      return text;
    };
    std::vector<std::string> items;
    if (const auto* array = node.as_array()) {
      for (const auto& item : *array) items.push_back(TRY(one(item)));
    } else {
      items.push_back(TRY(one(node)));
    }
    return items;
  }

  [[nodiscard]] Result<Variables> variables_in(const toml::node& node) const {
    const auto wrong = [&] { return refuse("write variables as { TOOL_CACHE = \"0\" }"); };
    if (!node.is_table()) return wrong();
    Variables variables;
    for (const auto& [name, value] : *node.as_table()) {
      if (!value.is_string() && !value.is_integer()) return wrong();
      std::string text = value.value_or(std::to_string(value.value_or(std::int64_t{0})));
      if (text.find('\0') != std::string::npos) return wrong();
      variables.emplace(TRY(variable_named(name.str())), std::move(text));
    }
    return variables;
  }

  [[nodiscard]] Result<void> check_item(const std::string& key, const std::string& item) const {
    const auto wrong = [&](std::string_view problem) {
      return refuse(fmt::format("\"{}\" {}", item, problem));
    };
    if (key == "files" || key == "without_adapter" || key == "home_caches") {
      const auto parts = split(item, '/');
      const auto leads_out = [](const std::string& part) { return part == "." || part == ".."; };
      if (item != join(parts, "/") || std::ranges::any_of(parts, leads_out)) {
        return wrong("must be a path within the directory, such as \"*/*.bin\"");
      }
      if (item.find("**") != std::string::npos) {
        return wrong("has **; give a pattern for each depth");
      }
    } else if (key == "depends_on") {
      const bool known = item == "cpu" || item == "gpu_driver" || item == "libc" ||
                         (item.starts_with('$') && consists_of(item.substr(1), "")) ||
                         item.starts_with("file:/") || item.starts_with("file:$");
      if (!known) {
        return wrong("is not cpu, gpu_driver, libc, $VARIABLE, file:/PATH or file:$VARIABLE/PATH");
      }
    } else if (key == "unshared_with") {
      TRY(variable_named(item));
    } else if (key == "modules" && !consists_of(item, ".")) {
      return wrong("is not the name of a Python module");
    }
    return {};
  }

  std::string m_path;
  std::string m_source;
  Declaration m_result;
};

} // namespace

Result<std::vector<Declaration>> declarations_in(const toml::node& frameworks,
                                                 const std::string& path) {
  const auto wrong = [&](const toml::node& node) {
    return fail(ErrorKind::invalid, place_of(node, path),
                fmt::format("declare a cache under [framework.NAME], with a name of up to {} "
                            "letters, digits, - and _",
                            k_longest_framework_name));
  };
  if (!frameworks.is_table()) return wrong(frameworks);
  std::vector<Declaration> declarations;
  for (const auto& [typed, node] : *frameworks.as_table()) {
    const std::string name = lower_case(typed.str());
    if (!node.is_table() || !consists_of(name, "-") || name.size() > k_longest_framework_name ||
        name == "none") {
      return wrong(node);
    }
    declarations.push_back(TRY(DeclarationReader(name, path).read(*node.as_table())));
  }
  return declarations;
}

} // namespace jitstash
