#pragma once

#include "imports/file_stamps.h"
#include "node/node.h"

#include <atomic>

namespace jitstash {

/// Reads a small file or a listing from its server once for each node and job step, and gives the
/// other processes a copy for as long as its stamp stays the same. It uses no tier. It is
/// thread-safe.
///
/// A result is empty if the caller should read the real file itself, and so meet any error there.
class StepCopies {
public:
  StepCopies(Node& node, FileStamps& stamps);

  std::optional<std::string> read(const std::string& path);

  /// Returns the names in the directory, each followed by a null byte. The server is also asked for
  /// the attributes of `subdirectory`, so that its stamp is no older than the step.
  std::optional<std::string> list(const std::string& directory, const std::string& subdirectory);

  /// From now on, this process takes no copy that is older than this call.
  void forget();

private:
  std::optional<std::string> copy_of(const std::string& path,
                                     const std::function<Result<std::string>()>& read_real);
  [[nodiscard]] std::optional<std::string> load(const std::string& name, const Stamp& stamp) const;

  Node* m_node;
  FileStamps* m_stamps;
  File m_top;
  std::string m_step;
  std::atomic<Time> m_not_before{};
  /// Without copies, the lock would only make the ranks read one after another.
  std::atomic<bool> m_can_save = true;
};

} // namespace jitstash
