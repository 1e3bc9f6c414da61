#pragma once

#include "node/node.h"
#include "usage/usage.h"
#include "util/json.h"
#include "util/threads.h"

namespace jitstash {

Json json_of(const Totals& totals);

/// Returns text such as "20 hits, 1 compile (0.3 s), 4.2 s saved".
std::string summary_line(const std::vector<Event>& events);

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
