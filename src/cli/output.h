#pragma once

#include "util/error.h"
#include "util/json.h"
#include "util/progress.h"
#include "util/time.h"

#include <optional>
#include <vector>

namespace jitstash {

/// Writes to stdout, and returns `status`. Fails if writing does.
Result<int> print(std::string_view text, int status = 0);

/// Aligned columns. Cells are users' text, and are made printable.
class Table {
public:
  /// A heading that starts with '>' is that of a column of numbers.
  explicit Table(const std::vector<std::string>& headings);

  void add(std::vector<std::string> cells);
  /// Empty if there is no row.
  [[nodiscard]] std::string text() const;

private:
  std::vector<bool> m_to_the_right;
  std::vector<std::vector<std::string>> m_rows;
};

/// "  skipped path: cause" for each.
std::string skipped_lines(const std::vector<Error>& problems);
Json json_of(const std::vector<Error>& problems);

/// "97%", or "-" for nothing.
std::string percent(std::optional<double> share);
/// "2026-03-01 14:05", in the local time zone.
std::string local_time(Time time);
inline double epoch_seconds(Time time) { return to_seconds(time.time_since_epoch()); }

/// One line on stderr, if that is a terminal. It is erased at the end.
class ProgressLine {
public:
  explicit ProgressLine(std::string task);
  ProgressLine(ProgressLine&&) = delete;
  ~ProgressLine() { clear(); }

  Progress& progress() { return m_progress; }
  void clear();

private:
  void show(std::uint64_t done, std::uint64_t total);

  std::string m_task;
  Progress m_progress;
  Deadline m_next;
  bool m_shown = false;
};

} // namespace jitstash
