#pragma once

#include "node/context.h"
#include "node/job_flags.h"
#include "node/warnings.h"

namespace jitstash {

/// Writes the lines of JITSTASH_LOG. A file that fails or hangs costs one warning, and the node
/// leaves it alone until the job ends. It is thread-safe.
class Log {
public:
  Log(FileSystem& file_system, const Context& context, JobFlags& job_flags, Warnings& warnings);

  [[nodiscard]] bool is_on() const { return !m_path.empty(); }
  /// `what` is one word, such as "hit".
  void write(std::string_view what, std::string_view namespace_name, std::string_view rest) const;

private:
  FileSystem* m_file_system;
  JobFlags* m_job_flags;
  Warnings* m_warnings;
  std::string m_path;
  Duration m_longest_wait;
};

} // namespace jitstash
