#include "node/log.h"

#include "os/machine.h"
#include "util/text.h"
#include "util/threads.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace jitstash {
namespace {

// The file may lie on a file system that costs the job its one timeout as a tier.
constexpr Duration k_longest_wait_for_log = std::chrono::seconds(2);

/// It is in UTC, since localtime_r() takes a lock that a forked child could inherit.
std::string time_of_day(Time time) {
  const std::chrono::hh_mm_ss parts(std::chrono::floor<std::chrono::milliseconds>(
      time - std::chrono::floor<std::chrono::days>(time)));
  return fmt::format("{:02}:{:02}:{:02}.{:03}Z", parts.hours().count(), parts.minutes().count(),
                     parts.seconds().count(), parts.subseconds().count());
}

} // namespace

Log::Log(FileSystem& file_system, const Context& context, JobFlags& job_flags, Warnings& warnings)
    : m_file_system(&file_system), m_job_flags(&job_flags), m_warnings(&warnings),
      m_path(context.job.with_rank(context.settings.log)),
      m_longest_wait(std::min(context.settings.timeout, k_longest_wait_for_log)) {}

void Log::write(std::string_view what, std::string_view namespace_name,
                std::string_view rest) const {
  if (!is_on()) return;
  const std::string line = fmt::format("{} {}[{}] {} {} {}", time_of_day(m_file_system->now()),
                                       host_name(), getpid(), what, namespace_name, trim(rest));
  if (m_path == k_log_to_stderr) return say(line);
  const std::string failed = "log failed " + m_path;
  if (m_job_flags->is_set(failed)) return;
  // The file is opened for each line, since the program may close any descriptor.
  const auto append = [&file_system = *m_file_system, path = m_path,
                       text = printable(line) + '\n']() -> Result<void> {
    File file = TRY(file_system.top().open(path, O_WRONLY | O_CREAT | O_APPEND, 0666));
    TRY(file.write(text));
    return file.close();
  };
  const auto written = AbandonableTask<void>(m_path, append).await(deadline_in(m_longest_wait));
  if (written) return;
  m_job_flags->set(failed);
  m_warnings->warn("log", fmt::format("cannot write the log ({}). Change JITSTASH_LOG.",
                                      written.error().message()));
}

} // namespace jitstash
