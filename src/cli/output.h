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

/// Lays out text in aligned columns. Cells may hold users' text, so it makes them printable.
class Table {
public:
  /// A heading that starts with '>' makes its column right-aligned.
  explicit Table(const std::vector<std::string>& headings);

  void add(std::vector<std::string> cells);
  /// Returns "" if there is no row.
  [[nodiscard]] std::string text() const;

private:
  std::vector<bool> m_to_the_right;
  std::vector<std::vector<std::string>> m_rows;
};

/// Returns a line "  skipped path: cause" for each problem.
std::string skipped_lines(const std::vector<Error>& problems);
Json json_of(const std::vector<Error>& problems);

/// Returns the line on other users' packs that a command has left alone, or "" for none.
std::string packs_left_line(std::size_t count);

/// Returns the exit status of a command that reads usage records: 1 if a tier gave no answer.
int status_after(const std::vector<Error>& problems);

constexpr const char* k_no_jobs =
    "No job has left a record. Run one with \"jitstash run\", under the same JITSTASH_PATH.\n";

/// Returns text such as "97%", or "-" if there is no share.
std::string percent(std::optional<double> share);
/// Returns text such as "2026-03-01 14:05", in the local time zone.
std::string local_time(Time time);
inline double epoch_seconds(Time time) { return to_seconds(time.time_since_epoch()); }

/// Shows progress in one line on stderr, if that is a terminal, and erases it at the end.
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
