#pragma once

#include "os/file_system.h"
#include "util/memory_use.h"

#include <optional>

namespace jitstash {

/// Counts what one process's memory caches do, by their names.
///
/// Pools end their workers with a signal. So the counters lie in a mapped file of the node
/// directory, where whoever reports on the run finds them however the process has ended. One thread
/// at a time may call the methods.
class MemoryCounters {
public:
  struct Row {
    MemoryUse use;
    std::uint64_t bytes;
    std::uint64_t limits;    ///< This is the sum of the limits of the row's caches that have one.
    std::uint64_t unlimited; ///< So many of them have none.
    std::array<char, 112> name;

    [[nodiscard]] std::string_view title() const;
    /// Replaces the limit of one of the row's caches. A cache that comes or goes has the limit 0.
    void change_limit(std::uint64_t before, std::uint64_t after);
  };

  MemoryCounters();
  MemoryCounters(MemoryCounters&&) = delete;
  ~MemoryCounters();

  /// Returns the row for the limit and peak of the whole budget.
  [[nodiscard]] Row& budget() const;
  /// Returns the row of that name, or the one for all further caches. Its address never changes.
  [[nodiscard]] Row& row(std::string_view name) const;
  [[nodiscard]] MemoryReport report() const;

  /// Moves the counters into a file whose name begins with `prefix`. It takes over the file of a
  /// process that has ended, so that their number stays low. If that fails, the counts stay
  /// private.
  void share(const std::string& prefix);
  /// Gives a forked child counters of its own, which start at zero.
  void restart_in_child();
  /// Writes the counters, if they lie on a file system where they could not be mapped.
  void save() const;

  /// Returns the sum of the files in `directory`.
  static MemoryReport read_all(const File& parent, const std::string& directory);

private:
  struct Table;

  void make_private();
  [[nodiscard]] Result<void> take(File file);

  Table* m_table;
  std::string m_prefix;
  std::optional<File> m_file; ///< This process has locked it.
  bool m_is_mapped = false;
};

} // namespace jitstash
