#include "stage/stage.h"

#include "config/catalog.h"
#include "node/clearings.h"
#include "stage/dependencies.h"
#include "stage/staged_directory.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <fcntl.h>

namespace jitstash {
namespace {

constexpr std::size_t k_longest_variant_shown = 24;
// With less free space a framework would fail, so it keeps its own cache.
constexpr std::uint64_t k_least_room = 2 * k_mib;
// This variable lists the off switches that jitstash, and not the user, has set. An inner run
// unsets them.
constexpr const char* k_switched_variable = "_JITSTASH_OFF";
// A framework that inherits the variable from another node makes the directory itself, under a name
// that describes that node. The sticky bit shows that the name was chosen here.
constexpr mode_t k_assigned_mode = S_ISVTX | S_IRWXU;

bool is_assigned_here(const NodeDirectory& place, const std::string& directory) {
  return (place.root().status(directory).value_or(FileStatus{}).mode & S_ISVTX) != 0;
}

/// PyTorch puts its directory into a compiler's command line without quotes. No shell expands that
/// line, so the brackets in the TMPDIR of a PBS job array do no harm.
bool needs_quotes(std::string_view path) {
  return path.find_first_of(" \t\n\"'\\$`;&|<>()") != std::string_view::npos;
}

std::shared_ptr<const NodeDirectory> exec_directory_of(const Node& node) {
  for (const auto& path : node.context().local_candidates) {
    if (needs_quotes(path)) continue;
    const auto exec_directory = node.directory().exec_directory_in(path);
    if (exec_directory && (*exec_directory)->has_safe_path()) return *exec_directory;
  }
  return nullptr;
}

/// Returns whether the umask closes new files to their own user. umask(2) cannot read it without
/// setting it.
bool umask_shuts_owner_out(FileSystem& file_system) {
  const std::string text = read_system_file(file_system, "/proc/self/status");
  return text.find("Umask:") != std::string::npos && text.find("Umask:\t00") == std::string::npos;
}

void open_to_owner(const NodeDirectory& place, const std::string& name) {
  const FileStatus status = place.root().status(name).value_or(FileStatus{});
  if (!status.is_directory() && !status.is_file()) return;
  if (const mode_t wanted = status.is_file() ? S_IRUSR | S_IWUSR : S_IRWXU;
      (status.mode & wanted) != wanted) {
    best_effort(place.root().open(name, O_PATH | O_NOFOLLOW).and_then([&](const File& file) {
      return file.undo_umask(wanted);
    }));
  }
  for (const auto& child : place.list(name)) open_to_owner(place, node_path::within(name, child));
}

/// Returns whether an adapter's framework also reads what earlier runs have left in its directory.
bool keeps_copies(const Declaration& declaration) {
  return !declaration.adapter.empty() && declaration.files.empty() && !declaration.ends_with_run;
}

/// One such framework can hold another's files, as PyTorch holds Triton's.
bool concerns_copies(const Clearing& clearing, const std::vector<Declaration>& declarations) {
  const std::string framework = lower_case(framework_of(clearing.selection.framework));
  return framework.empty() || std::ranges::any_of(declarations, [&](const Declaration& one) {
           return keeps_copies(one) && one.name == framework;
         });
}

/// Returns why the directory's files cannot be shared, or "" if they can.
std::string why_unshared(const Declaration& declaration, std::optional<std::string_view> filled_for,
                         const Environment& environment) {
  if (declaration.needs_variant && filled_for.value_or("").empty()) {
    return "its name does not cover all that it was built from, and no adapter was attached";
  }
  std::vector<std::string> variables = declaration.unshared_with;
  for (const auto& name : variables) {
    if (!environment.get(name).empty()) return fmt::format("its name does not cover {}", name);
  }
  for (const auto& item : declaration.depends_on) variables.push_back(variable_in(item));
  std::erase(variables, "");
  if (filled_for || declaration.harvest_unfilled || variables.empty()) return {};
  return fmt::format("its name does not cover {}, which a wrapper may have changed; if none does, "
                     "set JITSTASH_STAGE={}",
                     variables.front(), declaration.name);
}

} // namespace

Stage::Stage(Node& node) : m_node(&node), m_declarations(catalog(node.settings())) {
  if (node.directory().has_safe_path()) m_place = node.shared_directory();
  m_runs_code = m_place && m_place->root().volume().value_or(Volume{}).runs_code &&
                !needs_quotes(m_place->root().path());
  const bool is_usable = m_runs_code;
  if (is_usable && m_place->room() > 0) return;
  if (const auto exec_directory = exec_directory_of(node)) {
    m_place = exec_directory;
    m_runs_code = true;
    m_moved_for_room = is_usable;
  } else if (m_place) {
    m_is_full = m_place->root().volume().value_or(Volume{}).free_bytes < k_least_room;
  }
}

std::string Stage::modules_of(const std::vector<Declaration>& declarations) {
  std::vector<std::string> modules;
  for (const Declaration& declaration : declarations) {
    std::ranges::copy(declaration.modules, std::back_inserter(modules));
  }
  return join(modules, " ");
}

bool Stage::is_users_choice(const Declaration& declaration, const Environment& environment) {
  const std::string present = environment.get(declaration.variable);
  return !present.empty() && !NodeDirectory::lies_in_one(present);
}

bool Stage::can_assign(const Declaration& declaration, const Environment& environment) const {
  // Some frameworks have no switch; they are off only if they get an empty directory.
  const bool must_move = m_node->settings().cache == CacheMode::none &&
                         (!declaration.files.empty() || declaration.ends_with_run);
  return m_place && !declaration.variable.empty() && (m_runs_code || !declaration.executable) &&
         (must_move || (!m_is_full && !is_users_choice(declaration, environment)));
}

std::string Stage::parent_of_namespaces(const Declaration& declaration) const {
  // Nothing shows that another run's file is whole, or ever will be.
  if (declaration.in_place) {
    return node_path::within(node_path::run(m_node->context().run), declaration.name);
  }
  return node_path::within(node_path::k_frameworks, declaration.name);
}

std::string Stage::unshared_directory(const Declaration& declaration) const {
  return node_path::within(node_path::run(m_node->context().run), declaration.name + ".unshared");
}

std::string Stage::directory_of(const Declaration& declaration,
                                std::optional<std::string_view> filled_for,
                                const Environment& environment) const {
  const std::string_view variant = filled_for.value_or("");
  if (declaration.ends_with_run || m_node->settings().cache == CacheMode::none ||
      !why_unshared(declaration, filled_for, environment).empty()) {
    return {};
  }
  Digest salt = digest(variant);
  for (const auto& item : declaration.depends_on) {
    const std::string identity = identity_of(item, m_place->root().file_system(), environment);
    salt = digest_of_parts({salt.hex(), item, identity});
  }
  if (keeps_copies(declaration)) {
    // Nothing tells which of its files belong to a cleared entry, so it gets a new directory.
    for (const Clearing& clearing : applied_clearings(m_node->directory())) {
      if (concerns_copies(clearing, m_declarations))
        salt = digest_of_parts({salt.hex(), clearing.id.hex()});
    }
  }
  const std::string shown = replace_all(to_file_name(variant), "%", "_");
  return fmt::format("{}/{}{}{}-k{}-{}", parent_of_namespaces(declaration), declaration.name,
                     shown.empty() ? "" : "-", shown.substr(0, k_longest_variant_shown),
                     declaration.key_version, salt.hex().substr(0, 16));
}

Result<void> Stage::make(const std::string& name, bool is_shared) const {
  if ((m_place->root().status(name).value_or(FileStatus{}).mode & k_assigned_mode) ==
      k_assigned_mode)
    return {};
  TRY(m_place->make_directories(name));
  if (!is_shared || is_assigned_here(*m_place, name)) return {};
  return TRY(m_place->root().directory(name)).set_mode(k_assigned_mode);
}

void Stage::restore() const {
  std::map<std::string, bool> made;
  {
    const MutexLock lock(g_process_mutex);
    made = m_made;
  }
  for (const auto& [name, is_shared] : made) best_effort(make(name, is_shared));
}

Variables Stage::assign(const Declaration& declaration, const std::string& directory) const {
  const std::string name = directory.empty() ? unshared_directory(declaration) : directory;
  // Some frameworks fail if it is missing.
  const bool is_left_to_it = directory.empty() && declaration.makes_directory;
  if (const auto made = is_left_to_it ? Result<void>() : make(name, !directory.empty()); !made) {
    m_node->warnings().note_local_failure(made.error());
    if (!declaration.ends_with_run) return {};
  }
  const MutexLock lock(g_process_mutex);
  m_made.emplace(name, !directory.empty());
  if (declaration.files.empty() && !directory.empty()) m_node_caches.insert(directory);
  return {{declaration.variable, m_place->root().path_of(name)}};
}

Variables Stage::variables(const Environment& environment) const {
  Variables variables{{Run::k_variable, m_node->context().run.id}};
  const bool is_off = m_node->settings().cache == CacheMode::none;
  auto switched = split(environment.get(k_switched_variable), ' ');
  for (const Declaration& declaration : m_declarations) {
    for (const auto& [name, value] : declaration.off) {
      const bool is_ours = std::ranges::count(switched, name) > 0;
      if (is_off && !is_ours && environment.get(name) != value) switched.push_back(name);
      if (is_off || is_ours) variables.emplace(name, is_off ? value : "");
    }
    if (!can_assign(declaration, environment)) {
      // A framework fails in a full directory, and the launcher may have named one.
      const bool is_ours = NodeDirectory::lies_in_one(environment.get(declaration.variable));
      if (m_is_full && is_ours) variables.emplace(declaration.variable, "");
      continue;
    }
    variables.merge(assign(declaration, directory_of(declaration, std::nullopt, environment)));
    for (const auto& [name, value] : declaration.set) {
      if (environment.get(name).empty()) variables.emplace(name, value);
    }
  }
  if (!switched.empty()) variables.emplace(k_switched_variable, is_off ? join(switched, " ") : "");
  if (auto modules = modules_of(m_node->settings().frameworks); !modules.empty()) {
    variables.emplace(k_modules_variable, std::move(modules));
  }
  if (m_node->settings().imports) variables.emplace(k_imports_variable, "1");
  const MutexLock lock(g_process_mutex);
  for (const auto& [variable, path] : m_filled) {
    if (variables.contains(variable)) variables[variable] = path;
  }
  return variables;
}

void Stage::note_unseen(const Declaration& declaration, std::string_view why) const {
  // An adapter sees the compiles of a framework whose files are not harvested.
  if (m_node->settings().on_miss != OnMiss::fail || declaration.files.empty()) return;
  m_node->journal().add(Event::problem(fmt::format("{} {}.", declaration.name, why), true));
}

void Stage::note_switched_off(const Declaration& declaration,
                              const Environment& environment) const {
  const std::string off = declaration.switched_off_by(environment);
  if (off.empty() || declaration.shares_when_off || m_node->settings().cache == CacheMode::none)
    return;
  // The user has asked for it, so only the report and --on-miss mention it.
  m_node->journal().add(
      Event::problem(fmt::format("{} turns off the cache of {}, so it compiles in every job.", off,
                                 declaration.title()),
                     true));
}

void Stage::repair_modes(const std::string& directory) const {
  // A framework's files follow its job's umask. A job whose umask shuts the owner out leaves this
  // marker, so that the next one repairs their modes.
  const std::string marker = directory + ".umask";
  if (m_place->root().remove(marker)) open_to_owner(*m_place, directory);
  if (umask_shuts_owner_out(m_place->root().file_system())) best_effort(m_place->write(marker, ""));
}

Variables Stage::fill(std::string_view name, std::string_view variant,
                      const Environment& environment) const {
  const auto declaration = std::ranges::find(m_declarations, name, &Declaration::name);
  if (declaration == m_declarations.end()) return {};
  if (!can_assign(*declaration, environment)) {
    if (is_users_choice(*declaration, environment)) {
      note_unseen(*declaration, "uses a directory that you chose");
      return {};
    }
    if (declaration->variable.empty()) return {};
    m_node->warnings().warn(
        "stage",
        fmt::format("{} keeps its own cache, since no local directory is safe from other "
                    "users, allowed to run code, and not full. Set JITSTASH_LOCAL_DIR to "
                    "one of yours that has room and is not noexec.",
                    name),
        true);
    return {};
  }
  if (keeps_copies(*declaration) && !m_place->list(parent_of_namespaces(*declaration)).empty()) {
    // This namespace has no packs, so the fetch brings only the clearings.
    NamespaceCache(*m_node, declaration->name).catch_up();
  }
  const std::string directory = directory_of(*declaration, variant, environment);
  Variables variables = assign(*declaration, directory);
  if (!directory.empty()) repair_modes(directory);
  if (!directory.empty() && !variables.empty() && !declaration->files.empty()) {
    StagedDirectory(*m_node, *m_place, *declaration, directory).fill();
    if (!m_place->root().volume().value_or(Volume{}).shows_reads &&
        !m_place->list(directory).empty()) {
      m_has_filled = true;
    }
    if (m_moved_for_room) note_unseen(*declaration, "has moved, since the node directory is full");
  }
  const MutexLock lock(g_process_mutex);
  for (const auto& [variable, path] : variables) m_filled[variable] = path;
  return variables;
}

Variables Stage::fill_for_module(std::string_view module, const Environment& environment) const {
  Variables variables;
  for (const Declaration& declaration : m_declarations) {
    const bool is_filled = std::ranges::count(declaration.modules, module) > 0;
    if (is_filled || declaration.adapter == module) note_switched_off(declaration, environment);
    if (!is_filled) continue;
    variables.merge(fill(declaration.name, {}, environment));
  }
  return variables;
}

void Stage::harvest() const { harvest(false); }
void Stage::harvest_own() const { harvest(true); }

void Stage::report_unshared() const {
  if (!m_place || m_node->settings().cache == CacheMode::none) return;
  const Environment environment = Environment::current();
  for (const Declaration& declaration : m_declarations) {
    const std::string directory = unshared_directory(declaration);
    const bool has_patterns = !declaration.files.empty() || !declaration.without_adapter.empty();
    if (!has_patterns || m_place->list(directory).empty()) continue;
    const std::string reason = why_unshared(declaration, std::nullopt, environment);
    bool compiled = false;
    StagedDirectory::for_each_file(*m_place, directory, [&](const std::string& path, const auto&) {
      compiled = compiled || matches_any(declaration.without_adapter, path);
      if (!is_finished(declaration, path)) return;
      compiled = true;
      m_node->journal().add_compile({declaration.name, {}, path, {}, {}}, reason, false);
    });
    if (!compiled || m_node->settings().on_miss != OnMiss::fail) continue;
    m_node->journal().add(Event::problem(
        fmt::format("{} compiled into a directory that ends with the run.", declaration.name),
        true));
  }
}

void Stage::harvest(bool in_place) const {
  if (!m_place || m_node->settings().cache == CacheMode::none) return;
  harvest_in(*m_place, in_place);
  // A process that began after the node directory had filled up uses the second directory.
  if (m_place == m_node->shared_directory() && m_place->room() == 0) {
    if (const auto exec_directory = exec_directory_of(*m_node))
      harvest_in(*exec_directory, in_place);
  }
}

void Stage::harvest_in(const NodeDirectory& place, bool in_place) const {
  for (const Declaration& declaration : m_declarations) {
    if (declaration.files.empty() || declaration.in_place != in_place) continue;
    const std::string parent = parent_of_namespaces(declaration);
    for (const auto& namespace_name : place.list(parent)) {
      const std::string directory = node_path::within(parent, namespace_name);
      if (namespace_name.size() > k_longest_name || !is_assigned_here(place, directory)) continue;
      StagedDirectory(*m_node, place, declaration, directory).harvest();
    }
  }
}

bool Stage::has_changed_since(Time time) const {
  const MutexLock lock(g_process_mutex);
  return std::ranges::any_of(m_node_caches, [&](const std::string& directory) {
    return m_place->root().status(directory).value_or(FileStatus{}).modified > time;
  });
}

void Stage::end_run() const {
  if (m_place) remove_tree(m_place->root(), node_path::run(m_node->context().run));
}

} // namespace jitstash
