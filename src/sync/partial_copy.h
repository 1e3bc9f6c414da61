#pragma once

#include "node/node_directory.h"
#include "pack/index.h"
#include "util/mutex.h"

#include <memory>
#include <optional>

namespace jitstash {

/// A PartialCopy is the node's file with the first records of a pack that was not copied whole. The
/// file only grows, and is never trusted: each record is verified when it is read. It is
/// thread-safe.
class PartialCopy {
public:
  /// The names of its files begin with `stem`. `index` has the records that are of use.
  PartialCopy(const std::string& stem, const Index& index, bool keep_open);

  /// Returns nothing if the record is not there yet, or is damaged.
  [[nodiscard]] std::optional<Record> read(const NodeDirectory& node, const Slot& slot) const;

  /// Returns the size that the copy has when it is whole.
  [[nodiscard]] std::uint64_t full_size() const { return m_end - m_start; }
  /// Returns the offset in the pack at which the copy ends now.
  [[nodiscard]] std::uint64_t next_offset(const NodeDirectory& node) const;
  [[nodiscard]] std::uint64_t last_offset() const { return m_end; }
  /// Only one process at a time may append.
  [[nodiscard]] Result<File> open_to_append(const NodeDirectory& node) const;

  /// Notes that a record was fetched by itself. Returns how many were, by all of the node's
  /// processes.
  [[nodiscard]] Result<std::uint64_t> count_single_fetch(const NodeDirectory& node) const;

private:
  struct Opened {
    File file;
    std::uint64_t size; ///< The file had this size when it was opened.
  };

  [[nodiscard]] std::optional<Record> read_from(const Opened& opened, const Slot& slot) const;

  std::uint64_t m_start = 0;
  std::uint64_t m_end = 0;
  std::string m_path;
  std::string m_counter_path;
  bool m_keep_open;
  mutable std::shared_ptr<const Opened> m_opened GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
