#pragma once

#include "node/node_directory.h"
#include "pack/record.h"

namespace jitstash {

/// Stores entries in the node directory with one file each, which is named by the entry's id.
class LooseEntries {
public:
  LooseEntries(std::shared_ptr<const NodeDirectory> node, std::string directory)
      : m_node(std::move(node)), m_directory(std::move(directory)) {}

  /// Returns nothing if the entry is missing or damaged.
  [[nodiscard]] std::optional<Record> read(const Digest& id) const;
  /// Fails with `missing` or `damaged` if the entry is of no use, and with another kind if it is
  /// only unreadable.
  [[nodiscard]] Result<Record> read_or_fail(const Digest& id) const;
  [[nodiscard]] std::uint64_t size_of(const Digest& id) const;
  [[nodiscard]] Result<void> write(const Record& record) const;
  void remove(const Digest& id) const;
  /// Returns when the entry was last written or read.
  [[nodiscard]] Time last_use(const Digest& id) const;
  /// Returns the ids in sorted order.
  [[nodiscard]] std::vector<Digest> ids() const;

private:
  [[nodiscard]] std::string path_of(const Digest& id) const { return m_directory + '/' + id.hex(); }

  std::shared_ptr<const NodeDirectory> m_node;
  std::string m_directory;
};

} // namespace jitstash
