#include "stage/staged_directory.h"

#include "node/clearings.h"
#include "os/machine.h"
#include "util/text.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

namespace jitstash {
namespace {

constexpr mode_t k_cached_mode = S_ISVTX | S_IRWXU;
constexpr std::size_t k_deepest = 16;
// The files come on top of the node's copies of the packs, and other frameworks need room too.
constexpr std::uint64_t k_fill_limit_divisor = 2;
// A younger temporary file may be that of a program which uses the directory unstaged.
constexpr Duration k_leftover_lifetime = std::chrono::minutes(1);

bool is_cached(const FileStatus& status) { return (status.mode & S_ISVTX) != 0; }

Result<void> mark_as_cached(const File& file) {
  TRY(file.set_mode(k_cached_mode));
  return file.set_accessed(TRY(file.status()).modified - std::chrono::seconds(1));
}

/// Returns `text` as a pattern that matches nothing else.
std::string literally(std::string_view text) {
  std::string pattern;
  for (const char c : text) pattern.append(1, '\\').append(1, c);
  return pattern;
}

bool matches(const std::string& pattern, const std::vector<std::string>& parts) {
  auto wanted = split(pattern, '/');
  if (wanted.size() != parts.size()) return false;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    for (std::size_t earlier = 0; earlier < i && wanted[i].find('{') != std::string::npos;
         ++earlier) {
      wanted[i] =
          replace_all(wanted[i], fmt::format("{{{}}}", earlier + 1), literally(parts[earlier]));
    }
    if (fnmatch(wanted[i].c_str(), parts[i].c_str(), FNM_PERIOD) != 0) return false;
  }
  return true;
}

/// Returns whether something that is no directory, such as a link, lies on the way to `path` in
/// `top`.
bool is_obstructed(const File& root, const std::string& top, std::string_view path) {
  for (auto above = parent_of(path); !above.empty(); above = parent_of(above)) {
    const auto status = root.status(node_path::within(top, above));
    if (status && !status->is_directory()) return true;
  }
  return false;
}

} // namespace

bool is_finished(const Declaration& declaration, std::string_view path) {
  if (path.size() >= PATH_MAX || path.find('\0') != std::string_view::npos) return false;
  const auto parts = split(path, '/');
  const auto is_no_name = [](const std::string& part) {
    return part == "." || part == ".." || part.size() > NAME_MAX;
  };
  return join(parts, "/") == path && std::ranges::none_of(parts, is_no_name) &&
         matches_any(declaration.files, path);
}

bool matches_any(const std::vector<std::string>& patterns, std::string_view path) {
  const auto parts = split(path, '/');
  return std::ranges::any_of(patterns,
                             [&](const auto& pattern) { return matches(pattern, parts); });
}

StagedDirectory::StagedDirectory(Node& node, const NodeDirectory& place,
                                 const Declaration& declaration, std::string name)
    : m_node(&node), m_place(&place), m_declaration(&declaration), m_name(std::move(name)),
      m_cache(node, namespace_name()), m_boot(boot_time(place.root().file_system())) {}

std::optional<Lock> StagedDirectory::lock() const {
  return m_node->locks().acquire(digest_of_parts({"stage", m_name}), LockUse::transfer,
                                 deadline_in((2 * m_node->settings().timeout) + k_lock_grace));
}

void StagedDirectory::for_each_file(const NodeDirectory& place, const std::string& top,
                                    const Visit& visit, const std::string& below) {
  if (std::ranges::count(below, '/') >= std::ptrdiff_t{k_deepest}) return;
  for (const auto& name : place.list(below.empty() ? top : node_path::within(top, below))) {
    const std::string path = below.empty() ? name : join({below, name}, "/");
    const auto status = place.root().status(node_path::within(top, path));
    if (status && status->is_directory()) {
      for_each_file(place, top, visit, path);
    } else if (status) {
      visit(path, *status);
    }
  }
}

bool StagedDirectory::holds(const std::string& path, std::string_view content) const {
  const auto file =
      m_place->root().open(name_of(path), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOATIME);
  const FileStatus status = file ? file->status().value_or(FileStatus{}) : FileStatus{};
  return status.is_file() && is_cached(status) && status.size == content.size() &&
         file->read(0, content.size()) == content;
}

bool StagedDirectory::may_be_torn(const FileStatus& status) const {
  return !status.is_file() || status.size == 0 || status.modified < m_boot;
}

std::string StagedDirectory::namespace_name() const { return m_name.substr(m_name.rfind('/') + 1); }

bool StagedDirectory::was_cleared(const Clearings& clearings, const std::string& path,
                                  const FileStatus& status) const {
  return std::ranges::any_of(clearings, [&](const Clearing& one) {
    return one.covers_file(namespace_name(), path, status.modified);
  });
}

void StagedDirectory::fill() {
  m_node->locks().enter(digest(m_name));
  const auto held = lock();
  const Context& context = m_node->context();
  const std::string step = context.job.step.empty() ? "" : context.job.id + ' ' + context.job.step;
  JobFlags job_flags(m_node->directory(), m_node->locks(), step, context.run.start);
  const std::string filled = "filled " + m_name;
  if (job_flags.is_set(filled)) return;

  std::set<std::string, std::less<>> verified;
  const std::uint64_t room =
      std::min(m_node->settings().local_max_size, m_place->room()) / k_fill_limit_divisor;
  m_cache.for_each(room, [&](std::string_view key, std::string_view content) {
    if (!is_finished(*m_declaration, key) || is_obstructed(m_place->root(), m_name, key)) return;
    const std::string path(key);
    const auto write = [&](const File& file) {
      return file.write(content).and_then([&] { return mark_as_cached(file); });
    };
    const auto placed =
        holds(path, content) ? Result<void>() : m_place->write(name_of(path), write);
    if (!placed) return m_node->warnings().note_local_failure(placed.error());
    verified.insert(path);
  });
  sweep(verified);
  job_flags.set(filled);
}

void StagedDirectory::sweep(const std::set<std::string, std::less<>>& verified) const {
  const bool alone = !m_node->locks().others_present(digest(m_name));
  const Time old = m_place->now() - k_leftover_lifetime;
  const Clearings clearings = applied_clearings(m_node->directory());
  bool has_new_files = false;
  for_each_file(*m_place, m_name, [&](const std::string& path, const FileStatus& status) {
    if (verified.contains(path) || path == k_owner_only_marker) return;
    const bool finished = is_finished(*m_declaration, path);
    const bool unwanted = finished ? may_be_torn(status) || (alone && is_cached(status)) ||
                                         was_cleared(clearings, path, status)
                                   : alone && status.modified < old;
    if (unwanted) best_effort(m_place->root().remove(name_of(path)));
    has_new_files = has_new_files || (finished && !unwanted);
  });
  if (alone && !has_new_files) best_effort(m_place->root().remove(name_of(k_owner_only_marker)));
}

Result<void> StagedDirectory::take(const std::string& path, const Owners& owners, Reach reach) {
  const File file = TRY(m_place->root().open_to_read(name_of(path)));
  const FileStatus status = TRY(file.status());
  if (is_cached(status)) {
    m_cache.get(path); // The framework has read it, which is a hit.
  } else if (status.size > k_largest_value) {
    m_cache.decline(path, "the file is over the limit of 1 GiB", path, {});
  } else {
    const bool for_cpu = std::ranges::count(m_declaration->depends_on, "cpu") > 0;
    const std::string notes = for_cpu ? "cpu\t" + cpu_identity() : "";
    const std::string content = TRY(file.read(0, status.size));
    // The file stays without the sticky bit, so the next harvest tries again.
    if (!m_cache.put({path, content, path, notes}, reach, owners)) return {};
  }
  return mark_as_cached(file);
}

void StagedDirectory::harvest() {
  std::vector<std::string> due;
  for_each_file(*m_place, m_name, [&](const std::string& path, const FileStatus& status) {
    const bool is_due = !is_cached(status) || status.accessed >= status.modified;
    if (is_due && !may_be_torn(status) && is_finished(*m_declaration, path)) due.push_back(path);
  });
  if (due.empty()) return;
  const auto held = lock();
  // Any process of the node may have compiled them, from anything that it had loaded.
  const Owners owners = m_node->loaded_owners().of_node();
  const Reach reach =
      m_place->root().status(name_of(k_owner_only_marker)) ? Reach::owner : Reach::tiers;
  m_cache.catch_up();
  const Clearings clearings = applied_clearings(m_node->directory());
  for (const auto& path : due) {
    const auto status = m_place->root().status(name_of(path));
    if (!status) continue;
    best_effort(was_cleared(clearings, path, *status) ? m_place->root().remove(name_of(path))
                                                      : take(path, owners, reach));
  }
}

} // namespace jitstash
