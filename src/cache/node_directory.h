#pragma once

#include "base/files.h"
#include "base/job.h"
#include "base/settings.h"
#include "tier/trust.h"

#include <functional>
#include <memory>

namespace jitstash {

/// This user's private, node-local storage for one combination of tiers, share mode and trust.
/// Names are relative to it. Files appear whole, by rename, but may be deleted or damaged at any
/// time. It is thread-safe. docs/format.md lists what it holds.
class NodeDirectory {
public:
  /// Opens the directory that the settings name, or else the first that is known to be local.
  static Result<std::shared_ptr<const NodeDirectory>>
  open(FileSystem& file_system, const Settings& settings, const Trust& trust,
       const std::vector<std::string>& candidates);

  /// The defaults, best first.
  static std::vector<std::string> candidates(const Job& job, const Environment& environment);

  explicit NodeDirectory(File root) : m_root(std::move(root)) {}

  [[nodiscard]] const File& root() const { return m_root; }
  [[nodiscard]] Time now() const { return m_root.file_system().now(); }

  [[nodiscard]] Result<std::string> read(const std::string& name) const;
  /// Empty if the directory is missing.
  [[nodiscard]] std::vector<std::string> list(const std::string& name) const;

  /// Creates or replaces a file, and makes its parents.
  [[nodiscard]] Result<void> write(const std::string& name, std::string_view bytes) const;
  [[nodiscard]] Result<void> write(const std::string& name,
                                   const std::function<Result<void>(const File&)>& fill) const;

private:
  [[nodiscard]] Result<void> make_directories(const std::string& name) const;

  File m_root;
};

/// The names within a node directory.
namespace node_path {

inline std::string space(std::string_view escaped) { return "spaces/" + std::string(escaped); }
/// Loose entries that this user compiled here. They are published if no tier holds them.
inline std::string compiled(std::string_view escaped) { return space(escaped) + "/compiled"; }
/// Loose entries that are never published.
inline std::string kept(std::string_view escaped) { return space(escaped) + "/kept"; }
inline std::string mirror(std::string_view escaped, std::size_t tier) {
  return space(escaped) + "/tier" + std::to_string(tier);
}
/// An empty file for each namespace that may have something to publish.
constexpr const char* k_pending = "pending";
inline std::string pending(std::string_view escaped) {
  return std::string(k_pending).append("/").append(escaped);
}
inline std::string journal(const std::string& name) { return "journals/" + name; }
/// What lasts only as long as a run.
inline std::string run(const Run& run) { return "runs/" + run.id; }

} // namespace node_path

} // namespace jitstash
