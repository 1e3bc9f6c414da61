#pragma once

#include "util/error.h"
#include "util/time.h"

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <thread>

namespace jitstash {

/// Starts a thread that takes none of the program's signals.
Result<std::thread> start_thread(std::function<void()> work);

/// Runs work on a thread of its own, which the caller can stop waiting for. A hard NFS mount blocks
/// for ever, so all of a job's I/O on a tier is such a task. The work must own all that it uses.
template <class T> class AbandonableTask {
public:
  AbandonableTask(std::string subject, std::function<Result<T>()> work)
      : m_subject(std::move(subject)) {
    auto promise = std::make_shared<std::promise<Result<T>>>();
    m_result = promise->get_future();
    auto thread = start_thread([promise, subject = m_subject, work = std::move(work)] {
      try {
        promise->set_value(work());
      } catch (const std::exception& error) {
        promise->set_value(fail(ErrorKind::system, subject, error.what()));
      }
    });
    if (thread) {
      m_thread = std::move(*thread);
    } else {
      promise->set_value(Failure(thread.error()));
    }
  }

  AbandonableTask(AbandonableTask&&) noexcept = default;
  AbandonableTask& operator=(AbandonableTask&&) = delete;

  ~AbandonableTask() {
    if (m_thread.joinable()) m_thread.detach();
  }

  /// Waits for the work, and returns whether it has finished. Its result stays for await().
  bool is_done_by(Deadline deadline) {
    if (m_result.wait_until(deadline) != std::future_status::ready) return false;
    if (m_thread.joinable()) m_thread.join();
    return true;
  }

  /// Returns the result, or a `timeout` error. Call it once.
  Result<T> await(Deadline deadline) {
    if (!is_done_by(deadline)) return fail(ErrorKind::timeout, m_subject, "no answer in time");
    return m_result.get();
  }

private:
  std::string m_subject;
  std::future<Result<T>> m_result;
  std::thread m_thread;
};

} // namespace jitstash
