#include "node/recent_jobs.h"

namespace jitstash {

Usage read_recent_jobs(const NodeDirectory& directory) {
  auto bytes = read_plain_file(directory.root(), node_path::k_usage, Usage::k_largest);
  return bytes ? Usage::decode(std::move(*bytes), node_path::k_usage).value_or(Usage{}) : Usage{};
}

void add_recent_jobs(Node& node, const Usage& usage) {
  constexpr std::size_t k_jobs_kept_on_node = 200;
  const auto held =
      node.locks().acquire(digest("usage"), LockUse::transfer, deadline_in(k_lock_grace));
  Usage known = read_recent_jobs(node.directory());
  known.jobs.insert(usage.jobs.begin(), usage.jobs.end());
  best_effort(node.directory().write(node_path::k_usage, known.encode(k_jobs_kept_on_node)));
}

} // namespace jitstash
