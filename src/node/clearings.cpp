#include "node/clearings.h"

#include "node/loose.h"
#include "node/recent_jobs.h"
#include "util/text.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

namespace jitstash {
namespace {

constexpr std::size_t k_most_clearings_on_node = 3000;
constexpr Duration k_clock_margin = std::chrono::minutes(10);

using Directory = std::shared_ptr<const NodeDirectory>;

/// `top` is a namespace's staged directory, and `path` lies within it.
void drop_files(const NodeDirectory& node, const std::string& top, const std::string& path,
                const Clearings& clearings) {
  for (const auto& name : node.list(node_path::within(top, path))) {
    const std::string child = path.empty() ? name : node_path::within(path, name);
    const FileStatus status =
        node.root().status(node_path::within(top, child)).value_or(FileStatus{});
    const auto covers = [&](const Clearing& one) {
      return one.covers_file(top.substr(top.rfind('/') + 1), child, status.modified);
    };
    if (status.is_directory()) {
      drop_files(node, top, child, clearings);
    } else if ((status.mode & S_ISVTX) != 0 && std::ranges::any_of(clearings, covers)) {
      // Only a file that came from the cache has the sticky bit. A harvest deals with the others.
      best_effort(node.root().remove(node_path::within(top, child)));
    }
  }
}

void drop_entries(const Directory& node, const Clearings& clearings) {
  for (const auto& escaped : node->list(node_path::k_namespaces)) {
    const std::string name = from_file_name(escaped);
    if (std::ranges::none_of(clearings,
                             [&](const auto& one) { return one.selection.includes(name); })) {
      continue;
    }
    for (const auto& directory :
         {node_path::compiled(escaped), node_path::restricted(escaped), node_path::kept(escaped)}) {
      const LooseEntries loose(node, directory);
      for (const Digest& id : loose.ids()) {
        const auto record = loose.read(id);
        const auto selects = [&](const Clearing& one) {
          return !record || one.selection.includes(name, record->info().label, id);
        };
        if (std::ranges::any_of(clearings, selects)) loose.remove(id);
      }
    }
  }
}

void apply_new(const Directory& node, Clearings clearings) {
  Clearings applied = applied_clearings(*node);
  std::erase_if(clearings, [&](const Clearing& one) {
    return std::ranges::count(applied, one.id, &Clearing::id) > 0;
  });
  if (clearings.empty()) return;
  const Time now = node->now();
  for (Clearing& one : clearings)
    one.time = std::min(one.time, now - k_clock_margin) + k_clock_margin;
  // Every file from before now is covered. The wait keeps those from after it clear of that time.
  if (std::ranges::max(clearings, {}, &Clearing::time).time > now - k_file_clock_lag)
    std::this_thread::sleep_for(k_file_clock_lag);
  drop_entries(node, clearings);
  for (const auto& framework : node->list(node_path::k_frameworks)) {
    const std::string parent = node_path::within(node_path::k_frameworks, framework);
    for (const auto& name : node->list(parent))
      drop_files(*node, node_path::within(parent, name), {}, clearings);
  }
  // They are noted last, so that the next process does the work if this one is killed.
  std::ranges::move(clearings, std::back_inserter(applied));
  applied.erase(applied.begin(), applied.end() - static_cast<std::ptrdiff_t>(std::min(
                                                     applied.size(), k_most_clearings_on_node)));
  best_effort(node->write(node_path::k_clearings, encode_clearings(applied)));
}

void forget_listings(const NodeDirectory& node) {
  for (const auto& escaped : node.list(node_path::k_namespaces)) {
    const std::string parent = node_path::namespace_directory(escaped);
    for (const auto& part : node.list(parent)) {
      best_effort(node.root().remove(fmt::format("{}/{}/{}", parent, part, node_path::k_listing)));
    }
  }
}

} // namespace

Clearings applied_clearings(const NodeDirectory& directory) {
  auto bytes = directory.read(node_path::k_clearings);
  return bytes ? decode_clearings(std::move(*bytes), node_path::k_clearings).value_or(Clearings{})
               : Clearings{};
}

void apply_clearings(Node& node, Clearings clearings) {
  if (clearings.empty()) return;
  const auto held = node.locks().acquire(digest(node_path::k_clearings), LockUse::transfer,
                                         deadline_in(node.settings().timeout));
  apply_new(node.shared_directory(), std::move(clearings));
}

void apply_clearings_at_once(const NodeDirectory& own, const std::string& tier,
                             const Clearings& clearings) {
  for (const auto& name : own.list("..")) {
    auto root = own.root().directory("../" + name);
    if (!root) continue;
    const auto node = std::make_shared<const NodeDirectory>(std::move(*root), false, S_IRWXU);
    const auto has_tier = [&](const auto& job) {
      return std::ranges::count(job.second.identity.tiers, tier) > 0;
    };
    if (std::ranges::none_of(read_recent_jobs(*node).jobs, has_tier)) continue;
    apply_new(node, clearings);
    forget_listings(*node);
  }
}

} // namespace jitstash
