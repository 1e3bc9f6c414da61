#pragma once

#include "config/settings.h"
#include "os/files.h"
#include "os/job.h"
#include "tier/trust.h"

#include <functional>
#include <memory>

namespace jitstash {

/// A NodeDirectory is this user's private, node-local storage for one combination of tiers, share
/// mode and trust. Names are relative to it. Files appear whole, by rename, but may be deleted or
/// damaged at any time. If the directory itself is deleted, the next use makes it again. It is
/// thread-safe. docs/format.md lists what it holds.
class NodeDirectory {
public:
  /// Opens the directory that the settings name, or else the first that is known to be local.
  static Result<std::shared_ptr<const NodeDirectory>>
  open(FileSystem& file_system, const Settings& settings, const Trust& trust,
       const std::vector<std::string>& candidates);

  /// Opens the directory that the setting local_dir names, and makes it if it is missing.
  static Result<File> ensure_local_dir(const File& top, const std::string& path);

  /// Returns the default places, best first.
  static std::vector<std::string> candidates(const Job& job, const Environment& environment);

  /// Returns whether `path` leads into some node directory. A variable that does was set by
  /// jitstash.
  static bool lies_in_one(std::string_view path);

  NodeDirectory(File root, bool has_safe_path, mode_t mode_of_base)
      : m_root(std::move(root)), m_has_safe_path(has_safe_path), m_mode_of_base(mode_of_base) {}

  /// Opens a second directory in `base`, for frameworks that cannot use this one. Fails unless
  /// `base` is local, can run code and has room.
  [[nodiscard]] Result<std::shared_ptr<const NodeDirectory>>
  exec_directory_in(const std::string& base) const;

  /// Returns false if another user owns the directory above ours, and so could put theirs in its
  /// place. That cannot harm jitstash, which holds it open, but can harm a framework that is given
  /// its path.
  [[nodiscard]] bool has_safe_path() const { return m_has_safe_path; }

  /// Returns the free bytes of its file system, less what the frameworks need for their own files.
  [[nodiscard]] std::uint64_t room() const;

  [[nodiscard]] const File& root() const { return m_root; }
  [[nodiscard]] Time now() const { return m_root.file_system().now(); }

  [[nodiscard]] Result<std::string> read(const std::string& name) const;
  /// Returns no names if the directory is missing.
  [[nodiscard]] std::vector<std::string> list(const std::string& name) const;

  /// Creates or replaces a file, and makes its parents.
  [[nodiscard]] Result<void> write(const std::string& name, std::string_view bytes) const;
  [[nodiscard]] Result<void> write(const std::string& name,
                                   const std::function<Result<void>(const File&)>& fill) const;
  /// Does what write() does, and is faster if the file exists.
  [[nodiscard]] Result<void> replace(const std::string& name, std::string_view bytes) const;
  [[nodiscard]] Result<void> make_directories(const std::string& name) const;

private:
  File m_root;
  bool m_has_safe_path;
  mode_t m_mode_of_base;
};

/// These are the names within a node directory.
namespace node_path {

constexpr const char* k_namespaces = "spaces";
constexpr const char* k_pending = "pending";
constexpr const char* k_journals = "journals";
constexpr const char* k_frameworks = "frameworks";
constexpr const char* k_broadcasts = "deliveries";
constexpr const char* k_runs = "runs";
/// This directory has the listings and files of StepCopies.
constexpr const char* k_copies = "copies";
constexpr const char* k_job_flags = "marks";
/// This directory has an empty file for each extra owner whose code has been loaded on the node.
constexpr const char* k_extra_owners = "outsiders";
/// This file records what the node's latest jobs used; see recent_jobs.h.
constexpr const char* k_usage = "usage";
/// This file lists the clearings that the node has applied; see clearings.h.
constexpr const char* k_clearings = "cleared";

inline std::string within(std::string_view directory, std::string_view name) {
  return std::string(directory).append("/").append(name);
}

inline std::string namespace_directory(std::string_view escaped) {
  return within(k_namespaces, escaped);
}
/// This directory has the loose entries that this user compiled here. They are published if no tier
/// holds them.
inline std::string compiled(std::string_view escaped) {
  return namespace_directory(escaped) + "/compiled";
}
/// This directory has the loose entries that hold data. They are published only to a tier that no
/// other user can read.
inline std::string restricted(std::string_view escaped) {
  return namespace_directory(escaped) + "/restricted";
}
/// This directory has the loose entries that are never published.
inline std::string kept(std::string_view escaped) { return namespace_directory(escaped) + "/kept"; }
/// This directory has single records of a tier's large packs. One serves only while a pack that the
/// node has listed holds it.
inline std::string fetched(std::string_view escaped) {
  return namespace_directory(escaped) + "/fetched";
}
inline std::string mirror(std::string_view escaped, std::size_t tier) {
  return namespace_directory(escaped) + "/tier" + std::to_string(tier);
}
/// This file in a mirror holds the CachedListing.
constexpr const char* k_listing = "snapshot";
/// This empty file exists while the namespace may have something to publish.
inline std::string pending(std::string_view escaped) { return within(k_pending, escaped); }
inline std::string journal(const std::string& name) { return within(k_journals, name); }
inline std::string broadcast(const Job& job) { return within(k_broadcasts, digest(job.id).hex()); }
/// A run under --on-miss fail has this directory beside those of all settings. A process of the run
/// that its launcher cannot see leaves a file there.
inline std::string unseen(const Run& run) { return "../unseen-" + run.id; }
/// This directory holds what lasts only as long as a run.
inline std::string run(const Run& run) { return within(k_runs, run.id); }

} // namespace node_path

} // namespace jitstash
