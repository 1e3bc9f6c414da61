#pragma once

#include "cache/namespace_cache.h"

namespace jitstash {

/// Returns whether the declaration's patterns take `path`, which is relative to the directory, for
/// a finished file.
bool is_finished(const Declaration& declaration, std::string_view path);

bool matches_any(const std::vector<std::string>& patterns, std::string_view path);

/// Keeps a framework's cache directory on the node equal to one namespace: a finished file is an
/// entry, and its path is the key.
///
/// A file that is in the cache, because it came from there or was harvested, has the sticky bit.
/// The bit comes and goes with the file, so nothing staged in is ever taken for the user's own.
/// Its access time is set before its modification time, so a later one shows that it was read.
class StagedDirectory {
public:
  using Visit = std::function<void(const std::string& path, const FileStatus&)>;

  /// While an adapter's file of this name lies at the top, new files may hold a data set, and are
  /// published only where no other user can read them.
  static constexpr const char* k_owner_only_marker = ".owner-only";

  /// Visits all that is no directory in `top`, with its path from there.
  static void for_each_file(const NodeDirectory& place, const std::string& top, const Visit& visit,
                            const std::string& below = {});

  /// `name` is the directory's path within `place`, and ends in the namespace. `place` is the node
  /// directory, unless that cannot run code.
  StagedDirectory(Node& node, const NodeDirectory& place, const Declaration& declaration,
                  std::string name);

  /// Makes the finished files equal to the entries, once for each node and job step. Until this
  /// process ends, others leave the directory in place.
  void fill();

  /// Stores the finished files that are new, and notes which of the others were read.
  void harvest();

private:
  [[nodiscard]] std::optional<Lock> lock() const;
  [[nodiscard]] bool holds(const std::string& path, std::string_view content) const;
  [[nodiscard]] std::string namespace_name() const;
  [[nodiscard]] bool was_cleared(const Clearings& clearings, const std::string& path,
                                 const FileStatus& status) const;
  [[nodiscard]] bool may_be_torn(const FileStatus& status) const;
  void sweep(const std::set<std::string, std::less<>>& verified) const;
  [[nodiscard]] Result<void> take(const std::string& path, const Owners& owners, Reach reach);
  [[nodiscard]] std::string name_of(const std::string& path) const { return m_name + '/' + path; }

  Node* m_node;
  const NodeDirectory* m_place;
  const Declaration* m_declaration;
  std::string m_name; ///< It is a path within m_place.
  NamespaceCache m_cache;
  Time m_boot;
};

} // namespace jitstash
