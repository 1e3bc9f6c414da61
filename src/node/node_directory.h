#pragma once

#include "config/settings.h"
#include "os/files.h"
#include "os/job.h"
#include "tier/trust.h"

#include <functional>
#include <memory>

namespace jitstash {

/// This user's private, node-local storage for one combination of tiers, share mode and trust.
/// Names are relative to it. Files appear whole, by rename, but may be deleted or damaged at any
/// time. If the directory itself is deleted, the next use makes it again. It is thread-safe.
/// docs/format.md lists what it holds.
class NodeDirectory {
public:
  /// Opens the directory that the settings name, or else the first that is known to be local.
  static Result<std::shared_ptr<const NodeDirectory>>
  open(FileSystem& file_system, const Settings& settings, const Trust& trust,
       const std::vector<std::string>& candidates);

  /// The defaults, best first.
  static std::vector<std::string> candidates(const Job& job, const Environment& environment);

  /// Whether `path` leads into some node directory, which tells our variables from a user's.
  static bool lies_in_one(std::string_view path);

  NodeDirectory(File root, bool has_safe_path, mode_t mode_of_base)
      : m_root(std::move(root)), m_has_safe_path(has_safe_path), m_mode_of_base(mode_of_base) {}

  /// A directory that belongs with this one, in `base`, if that is local, can run code and has
  /// room.
  [[nodiscard]] Result<std::shared_ptr<const NodeDirectory>>
  exec_directory_in(const std::string& base) const;

  /// False if another user owns the directory above ours, and so could put theirs in its place.
  /// That is harmless to us, who hold it open, but not to a framework that is given its path.
  [[nodiscard]] bool has_safe_path() const { return m_has_safe_path; }

  /// The free bytes of its file system, less what the frameworks need for their own files.
  [[nodiscard]] std::uint64_t room() const;

  [[nodiscard]] const File& root() const { return m_root; }
  [[nodiscard]] Time now() const { return m_root.file_system().now(); }

  [[nodiscard]] Result<std::string> read(const std::string& name) const;
  /// Empty if the directory is missing.
  [[nodiscard]] std::vector<std::string> list(const std::string& name) const;

  /// Creates or replaces a file, and makes its parents.
  [[nodiscard]] Result<void> write(const std::string& name, std::string_view bytes) const;
  [[nodiscard]] Result<void> write(const std::string& name,
                                   const std::function<Result<void>(const File&)>& fill) const;
  [[nodiscard]] Result<void> make_directories(const std::string& name) const;

private:
  File m_root;
  bool m_has_safe_path;
  mode_t m_mode_of_base;
};

/// The names within a node directory.
namespace node_path {

constexpr const char* k_namespaces = "spaces";
constexpr const char* k_pending = "pending";
constexpr const char* k_journals = "journals";
constexpr const char* k_frameworks = "frameworks";
constexpr const char* k_broadcasts = "deliveries";
constexpr const char* k_runs = "runs";
constexpr const char* k_job_flags = "marks";
/// An empty file for each further owner whose code has been loaded on the node.
constexpr const char* k_extra_owners = "outsiders";
/// What the node's latest jobs used, for `stats` and `explain` where no tier has it.
constexpr const char* k_usage = "usage";

inline std::string within(std::string_view directory, std::string_view name) {
  return std::string(directory).append("/").append(name);
}

inline std::string namespace_directory(std::string_view escaped) {
  return within(k_namespaces, escaped);
}
/// Loose entries that this user compiled here. They are published if no tier holds them.
inline std::string compiled(std::string_view escaped) {
  return namespace_directory(escaped) + "/compiled";
}
/// Loose entries that hold data. They are published only to a tier that no other user can read.
inline std::string restricted(std::string_view escaped) {
  return namespace_directory(escaped) + "/restricted";
}
/// Loose entries that are never published.
inline std::string kept(std::string_view escaped) { return namespace_directory(escaped) + "/kept"; }
inline std::string mirror(std::string_view escaped, std::size_t tier) {
  return namespace_directory(escaped) + "/tier" + std::to_string(tier);
}
/// An empty file for each namespace that may have something to publish.
inline std::string pending(std::string_view escaped) { return within(k_pending, escaped); }
inline std::string journal(const std::string& name) { return within(k_journals, name); }
inline std::string broadcast(const Job& job) { return within(k_broadcasts, digest(job.id).hex()); }
/// A run under --on-miss fail has this directory beside those of all settings. A process of the run
/// that its launcher cannot see leaves a file there.
inline std::string unseen(const Run& run) { return "../unseen-" + run.id; }
/// What lasts only as long as a run.
inline std::string run(const Run& run) { return within(k_runs, run.id); }

} // namespace node_path

} // namespace jitstash
