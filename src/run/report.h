#pragma once

#include "node/node.h"
#include "usage/run_summary.h"
#include "usage/usage.h"
#include "util/json.h"
#include "util/threads.h"

namespace jitstash {

Json json_of(const Totals& totals);

Json json_of(const MemoryUse& use);
/// Returns null if no memory cache was used.
Json json_of(const MemoryReport& memory);
Json json_of(const RunSummary& summary, std::optional<int> exit_status);

/// Prints the lines of -v. The first is like "20 hits, 1 compile (0.3 s), 4.2 s saved".
void say_summary(const std::vector<Event>& events);

/// Returns a sentence on what `--cache all` would cache, or "" if there is nothing.
std::string advice_on_unmarked(const Totals& totals);

/// Returns a size such as "1.5 MiB", or "none".
std::string limit_in_words(const MemoryUse& use);

/// Writes a run's JSON report.
class ReportFile {
public:
  /// Empties an earlier run's file, so that a run that is killed leaves no other's report. For a
  /// name such as /dev/stdout, it keeps a copy of the descriptor instead.
  ReportFile(FileSystem& file_system, const Context& context);

  /// Returns what to tell the user if it fails. It waits only briefly `after_timeout`, since the
  /// file may lie on the file system that has already cost the job its one timeout.
  std::optional<std::string> write(const std::vector<Event>& events, std::optional<int> exit_status,
                                   bool after_timeout);

private:
  FileSystem* m_file_system;
  std::string m_path;
  Duration m_timeout;
  std::optional<Result<std::shared_ptr<const File>>> m_stream;
  /// It is set only while emptying the file has yet to finish.
  std::optional<AbandonableTask<std::optional<int>>> m_emptying;
};

} // namespace jitstash
