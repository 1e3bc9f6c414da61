#include "node/recent_jobs.h"
#include <fmt/format.h>
#include <unistd.h>

namespace jitstash {

namespace {

Usage read_jobs_in(const File& root, const std::string& path) {
  auto bytes = read_plain_file(root, path, Usage::k_largest);
  Usage usage = bytes ? Usage::decode(std::move(*bytes), path).value_or(Usage{}) : Usage{};
  for (auto& [id, job] : usage.jobs) job.user = geteuid();
  return usage;
}

} // namespace

Usage read_recent_jobs(const NodeDirectory& directory) {
  return read_jobs_in(directory.root(), node_path::k_usage);
}

Usage read_all_recent_jobs(const NodeDirectory& directory) {
  Usage usage;
  for (const auto& name : directory.list("..")) {
    usage.merge(read_jobs_in(directory.root(), fmt::format("../{}/{}", name, node_path::k_usage)));
  }
  return usage;
}

Usage recent_jobs_with(const NodeDirectory& directory, const std::vector<std::string>& tiers) {
  Usage usage = read_all_recent_jobs(directory);
  std::erase_if(usage.jobs, [&](const auto& job) { return job.second.identity.tiers != tiers; });
  usage.merge(read_recent_jobs(directory)); // The records of version 0.1 name no path.
  return usage;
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
