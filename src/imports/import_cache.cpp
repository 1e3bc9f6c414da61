#include "imports/import_cache.h"

#include "util/threads.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr const char* k_bytecode_directory = "__pycache__";

std::string key_of_compile(const ModuleSource& source) {
  return "compiled " + digest_of_parts({source.compiler, source.path, source.text}).hex();
}

} // namespace

std::optional<std::string> ImportCache::list(const std::string& directory) {
  if (!is_served(directory)) return std::nullopt;
  auto listing = m_copies->list(directory, k_bytecode_directory);
  if (const MutexLock lock(g_process_mutex); listing) m_checked.insert(directory);
  return listing;
}

std::optional<std::string> ImportCache::read_source(const std::string& path) {
  return is_served(parent_of(path)) ? m_copies->read(path) : std::nullopt;
}

std::optional<Value> ImportCache::read_bytecode(const std::string& source, const std::string& pyc) {
  const std::string directory = parent_of(source);
  const std::string beside = directory + '/' + k_bytecode_directory;
  if (parent_of(pyc) != beside || !is_checked(directory)) return std::nullopt;
  // Python and the installers put a .pyc in place by name, which changes its directory's stamp. A
  // listing has brought that stamp, while the file's own would cost a request.
  const auto key_now = [&]() -> std::optional<std::string> {
    const auto of_source = m_stamps->of(source);
    const auto of_directory = m_stamps->of(beside);
    if (!of_source || !of_directory) return std::nullopt;
    return "read " + digest_of_parts({pyc, *of_source, *of_directory}).hex();
  };
  const auto key = key_now();
  if (!key) return std::nullopt;
  Lookup lookup = m_entries->get_or_lock(*key);
  if (lookup.value) return std::move(lookup.value);

  const Deadline start = deadline_in({});
  const auto content =
      read_plain_file(m_node->directory().root().file_system().top(), pyc, k_largest_value);
  const Duration time = deadline_in({}) - start;
  if (!content || key_now() != key) return std::nullopt;
  // A job that may not publish must not count these as what its tiers lack. After a broadcast, a
  // tier may only seem to be local.
  Reach reach = Reach::node;
  if (m_node->settings().share == ShareMode::readwrite &&
      !(m_node->broadcast().get() && m_stamps->is_local(source))) {
    reach = is_public(source) && is_public(pyc) ? Reach::tiers : Reach::owner;
  }
  m_entries->put({*key, *content, pyc, {}, time, false}, reach);
  return Value(*content);
}

Lookup ImportCache::find_compiled(const ModuleSource& source,
                                  const std::function<bool()>& interrupted) {
  return m_entries->get_or_lock(key_of_compile(source), interrupted);
}

void ImportCache::keep_compiled(const ModuleSource& source, std::string_view code,
                                Duration compile_time) {
  const std::string key = key_of_compile(source);
  if (code.empty() || code.size() > k_largest_value) return m_entries->decline(key, {}, {}, {});
  const std::string notes = "source\t" + digest(source.text).short_hex() + "\noptions\t" +
                            digest(source.compiler).short_hex() + '\n';
  m_entries->put({key, code, source.path, notes, compile_time},
                 is_public(std::string(source.path)) ? Reach::tiers : Reach::owner);
}

void ImportCache::forget() {
  m_copies->forget();
  const MutexLock lock(g_process_mutex);
  m_checked.clear();
}

/// Each machine's disk gives a file another stamp, so its entries would only fill a shared tier.
bool ImportCache::is_served(const std::string& path) {
  return !m_stamps->is_local(path) || are_tiers_local();
}

bool ImportCache::are_tiers_local() {
  if (const MutexLock lock(g_process_mutex); m_are_tiers_local) return *m_are_tiers_local;
  const Deadline deadline = deadline_in(m_node->settings().timeout);
  const bool has_broadcast = m_node->broadcast().get() != nullptr;
  const auto is_local = [&](const std::shared_ptr<const Tier>& tier) {
    // After a broadcast the tiers are not to be touched, so no link in their paths is followed.
    if (has_broadcast) {
      const auto mounts = read_mounts(m_node->directory().root().file_system());
      const Mount* mount = mount_holding(mounts, tier->path());
      return mount != nullptr && is_local_type(mount->type);
    }
    if (m_node->warnings().is_down(*tier)) return false;
    const auto found =
        AbandonableTask<bool>(tier->path(), [stamps = m_stamps, path = tier->path()] {
          return stamps->is_local(path);
        }).await(deadline);
    if (!found) m_node->warnings().note_read_failure(*tier, found.error());
    return found.value_or(false);
  };
  const bool are_local = std::ranges::all_of(m_node->tiers(), is_local);
  const MutexLock lock(g_process_mutex);
  return m_are_tiers_local.emplace(are_local);
}

bool ImportCache::is_checked(const std::string& directory) {
  if (const MutexLock lock(g_process_mutex); m_checked.contains(directory)) return true;
  return list(directory).has_value();
}

bool ImportCache::is_public(const std::string& path) {
  std::unique_ptr<PublicFiles> files;
  if (const MutexLock lock(g_process_mutex); m_public) files = std::move(m_public);
  if (!files) files = std::make_unique<PublicFiles>(m_node->directory().root().file_system());
  const bool result = files->contains(path);
  const MutexLock lock(g_process_mutex);
  m_public.swap(files);
  return result;
}

} // namespace jitstash
