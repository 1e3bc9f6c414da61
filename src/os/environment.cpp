#include "os/environment.h"

#include "os/accounts.h"
#include "os/files.h"
#include "util/mutex.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>

namespace jitstash {
namespace {

constexpr std::string_view k_name_characters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

/// Returns the home directory of `user`, or of the caller if that is empty, or "" if there is no
/// account.
std::string home_in_account(const std::string& user) {
  const auto account = user.empty() ? Account::of(geteuid()) : Account::named(user);
  return account ? account->home : "";
}

void add_assignment(Variables& variables, std::string_view text) {
  if (const auto equals = text.find('='); equals != std::string_view::npos) {
    variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
}

std::optional<Variables>& remembered() REQUIRES(g_process_mutex) {
  // It is never destroyed, since exit handlers use it.
  static auto* const variables = new std::optional<Variables>;
  return *variables;
}

bool were_cleared(const Variables& before, const Variables& now) {
  const auto has_settings = [](const Variables& variables) {
    return std::ranges::any_of(variables,
                               [](const auto& one) { return one.first.starts_with("JITSTASH_"); });
  };
  const auto is_gone = [&](const char* name) {
    return before.contains(name) && !now.contains(name);
  };
  return (has_settings(before) && !has_settings(now)) || is_gone("PATH") ||
         is_gone("_JITSTASH_RUN");
}

} // namespace

Environment Environment::current() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    add_assignment(environment.variables, *entry);
  }
  std::array<char, PATH_MAX> buffer{};
  if (getcwd(buffer.data(), buffer.size()) != nullptr) environment.directory = buffer.data();
  return environment;
}

Variables Environment::at_start() {
  Variables variables;
  for (const auto& text : split(read_system_file(FileSystem::real(), "/proc/self/environ"), '\0')) {
    add_assignment(variables, text);
  }
  return variables;
}

Environment Environment::of_job() {
  Environment environment = current();
  const MutexLock lock(g_process_mutex);
  if (!remembered()) remembered() = at_start();
  // Once true it stays true, even if the program or jitstash sets some of the variables again.
  static bool is_cleared GUARDED_BY(g_process_mutex) = false;
  is_cleared = is_cleared || were_cleared(*remembered(), environment.variables);
  if (!is_cleared) return environment;
  for (const auto& [name, value] : *remembered()) {
    // A setting that the program has made since is its choice.
    const bool was_set_again =
        name.starts_with("JITSTASH_") && environment.variables.contains(name);
    if (!was_set_again) environment.variables[name] = value;
  }
  return environment;
}

void Environment::remember() {
  Variables variables = of_job().variables;
  const MutexLock lock(g_process_mutex);
  remembered() = std::move(variables);
}

std::string Environment::get(std::string_view name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

std::string Environment::first_of(std::initializer_list<std::string_view> names) const {
  for (const auto name : names) {
    if (auto value = get(name); !value.empty()) return value;
  }
  return {};
}

Result<std::string> Environment::expand(std::string_view path) const {
  const auto invalid = [path](std::string cause) {
    return fail(ErrorKind::invalid, std::string(path), std::move(cause));
  };
  std::string result;
  std::string_view rest = path;
  if (rest.starts_with('~')) {
    const std::string user(rest.substr(0, rest.find('/')).substr(1));
    result = user.empty() ? get("HOME") : "";
    if (result.empty()) result = home_in_account(user);
    if (result.empty()) return invalid("that home directory is unknown; give the full path");
    rest.remove_prefix(user.size() + 1);
  }
  for (auto dollar = rest.find('$'); dollar != std::string_view::npos; dollar = rest.find('$')) {
    result += rest.substr(0, dollar);
    rest.remove_prefix(dollar + 1);
    const bool braced = rest.starts_with('{');
    rest.remove_prefix(braced ? 1 : 0);
    const auto name = rest.substr(0, rest.find_first_not_of(k_name_characters));
    rest.remove_prefix(name.size());
    if (braced && (name.empty() || !rest.starts_with('}'))) {
      return invalid("write a variable as $NAME or ${NAME}");
    }
    if (braced || (name.empty() && rest.starts_with('$'))) rest.remove_prefix(1);
    const std::string value = name.empty() ? "$" : get(name);
    if (value.empty()) {
      return invalid(fmt::format("${} is not set; set it, or write $$ for a dollar sign", name));
    }
    result += value;
  }
  return result.append(rest);
}

} // namespace jitstash
