#include "node/clearings.h"

#include "node/loose.h"
#include "util/text.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_most_clearings_on_node = 3000;

void drop_entries(const Node& node, const Clearings& clearings) {
  for (const auto& escaped : node.directory().list(node_path::k_namespaces)) {
    const std::string name = from_file_name(escaped);
    if (std::ranges::none_of(clearings,
                             [&](const auto& one) { return one.selection.includes(name); })) {
      continue;
    }
    for (const auto& directory :
         {node_path::compiled(escaped), node_path::restricted(escaped), node_path::kept(escaped)}) {
      const LooseEntries loose(node.shared_directory(), directory);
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
  Clearings applied = applied_clearings(node.directory());
  std::erase_if(clearings, [&](const Clearing& one) {
    return std::ranges::count(applied, one.id, &Clearing::id) > 0;
  });
  if (clearings.empty()) return;
  drop_entries(node, clearings);
  // They are noted last, so that the next process does the work if this one is killed.
  for (Clearing& clearing : clearings) {
    clearing.applied = node.directory().now();
    applied.push_back(std::move(clearing));
  }
  applied.erase(applied.begin(),
                applied.end() - std::ptrdiff_t(std::min(applied.size(), k_most_clearings_on_node)));
  best_effort(node.directory().write(node_path::k_clearings, encode_clearings(applied)));
}

} // namespace jitstash
