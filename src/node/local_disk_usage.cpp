#include "node/local_disk_usage.h"

#include "util/text.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr Duration k_local_leftover_lifetime = std::chrono::hours(24);
// Going a tenth below the limit spares the next runs the work.
constexpr std::uint64_t k_trim_margin_divisor = 10;
// Most hits are from packs. Of many, a listing shows the few loose ones sooner than trying each.
constexpr std::size_t k_most_ids_to_try = 1000;

std::vector<std::string> children(const File& root, const std::string& directory) {
  auto paths = root.list(directory).value_or(std::vector<std::string>{});
  if (directory == ".") return paths;
  for (auto& path : paths) path.insert(0, directory + '/');
  return paths;
}

} // namespace

Digest node_in_use() { return digest("node in use"); }

void note_use(const NodeDirectory& directory, std::string_view namespace_name,
              const std::set<Digest>& ids) {
  const std::string escaped = to_file_name(namespace_name);
  for (const auto& name : {node_path::compiled(escaped), node_path::restricted(escaped),
                           node_path::kept(escaped), node_path::fetched(escaped)}) {
    const auto loose = directory.root().directory(name);
    if (!loose) continue;
    const Time now = directory.now();
    const auto note = [&](const std::string& entry) {
      if (const auto file = loose->open_to_read(entry)) best_effort(file->set_accessed(now));
    };
    if (ids.size() <= k_most_ids_to_try) {
      for (const Digest& id : ids) note(id.hex());
      continue;
    }
    for (const auto& entry : directory.list(name)) {
      if (ids.contains(Digest::from_hex(entry).value_or(Digest{}))) note(entry);
    }
  }
}

LocalDiskUsage::LocalDiskUsage(Node& node, const NodeDirectory* exec_directory, bool over)
    : m_node(&node) {
  const File& own = node.directory().root();
  const bool idle = over && !node.locks().others_present(node_in_use());
  add_subtree(own, true, idle);
  if (exec_directory != nullptr && exec_directory != &node.directory())
    add_subtree(exec_directory->root(), true, idle);
  const auto own_identity = own.status().value_or(FileStatus{}).identity;
  for (const auto& path : children(own, "..")) {
    auto other = own.directory(path);
    // A directory from exec_directory_in() has no lock file. Its own node directory trims it.
    if (!other || !other->status(Locks::k_file)) continue;
    if (other->status().value_or(FileStatus{}).identity == own_identity) continue;
    const Locks* locks = Locks::in(*other).value_or(nullptr);
    if (locks == nullptr) continue;
    add_subtree(m_others.emplace_back(std::move(*other)), false,
                over && !locks->others_present(node_in_use()));
  }
}

void LocalDiskUsage::add(const File& root, const std::string& path, bool removable,
                         bool is_leftover) {
  const auto [bytes, used] = measure_tree(root, path);
  m_bytes += bytes;
  if (removable) m_removable.push_back({&root, path, bytes, used, is_leftover});
}

void LocalDiskUsage::add_subtree(const File& root, bool is_own, bool idle) {
  for (const auto& namespace_name : children(root, node_path::k_namespaces)) {
    const bool is_pending =
        root.status(node_path::pending(namespace_name.substr(namespace_name.rfind('/') + 1)))
            .has_value();
    for (const auto& part : children(root, namespace_name)) {
      // What a running job has yet to publish stays, and so does all of a job with other settings.
      const bool is_compiled = part.ends_with("/compiled") || part.ends_with("/restricted");
      const bool removable = idle || (is_own && !(is_pending && is_compiled));
      // The node's copy of a tier is removed as a whole, since a part of it is useless.
      const bool is_loose = is_compiled || part.ends_with("/kept") || part.ends_with("/fetched");
      for (const auto& path : is_loose ? children(root, part) : std::vector{part}) {
        add(root, path, removable);
      }
    }
  }
  for (const auto& framework : children(root, node_path::k_frameworks)) {
    for (const auto& path : children(root, framework)) add(root, path, idle);
  }
  // These serve only the step that made them.
  if (root.status(node_path::k_copies)) add(root, node_path::k_copies, idle, true);
  const Job& job = m_node->context().job;
  for (const auto& path : children(root, node_path::k_broadcasts)) {
    // All nodes of a job must keep theirs, or some ranks would hit and others miss.
    add(root, path, idle && (job.id.empty() || path != node_path::broadcast(job)));
  }
  for (const char* directory : {node_path::k_job_flags, node_path::k_runs, node_path::k_journals}) {
    for (const auto& path : children(root, directory)) add(root, path, idle, true);
  }
  for (const auto& name : children(root, ".")) {
    if (name.ends_with(".tmp") || name == node_path::k_usage) add(root, name, idle, true);
  }
}

void LocalDiskUsage::trim() {
  const std::uint64_t limit = m_node->settings().local_max_size;
  std::uint64_t target = m_bytes > limit ? limit - (limit / k_trim_margin_divisor) : limit;
  // If what is in use fills the limit by itself, emptying the cache around it would not help.
  std::uint64_t in_use = m_bytes;
  for (const Item& item : m_removable) in_use -= item.bytes;
  target = std::max(target, in_use + (limit / 4));
  const Time stale = m_node->directory().now() - k_local_leftover_lifetime;
  std::ranges::stable_sort(m_removable, {}, &Item::used);
  for (const Item& item : m_removable) {
    // A recent job flag is small, and the job's next step still needs it.
    const bool is_due = item.is_leftover
                            ? item.used < stale || (m_bytes > target && item.bytes > k_kib)
                            : m_bytes > target;
    if (!is_due) continue;
    if (!item.root->remove(item.path)) remove_tree(*item.root, item.path);
    m_bytes -= item.bytes;
  }
  m_removable.clear();
}

} // namespace jitstash
