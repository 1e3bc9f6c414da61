#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace jitstash {

/// Counts the bytes that a long task has processed, and reports them to a callback.
class Progress {
public:
  using Show = std::function<void(std::uint64_t done, std::uint64_t total)>;

  explicit Progress(Show show = {}) : m_show(std::move(show)) {}

  /// Adds to the total that the task is expected to process.
  void expect(std::uint64_t bytes) { m_total += bytes; }
  void advance(std::uint64_t bytes) {
    m_done += bytes;
    if (m_show) m_show(std::min(m_done, m_total), m_total);
  }

private:
  Show m_show;
  std::uint64_t m_done = 0;
  std::uint64_t m_total = 0;
};

} // namespace jitstash
