#pragma once

#include <chrono>
#include <cstdint>

namespace jitstash {

using Duration = std::chrono::nanoseconds;

/// This is wall-clock time, which processes compare through files. Read it from FileSystem::now().
using Time = std::chrono::time_point<std::chrono::system_clock, Duration>;

/// Files get their times from a clock that lags by up to a tick.
constexpr Duration k_file_clock_lag = std::chrono::milliseconds(20);

/// This is the end of a wait within one process.
using Deadline = std::chrono::steady_clock::time_point;

inline Deadline deadline_in(Duration wait) { return std::chrono::steady_clock::now() + wait; }
inline bool has_passed(Deadline deadline) { return deadline_in({}) >= deadline; }
/// Returns a negative span if the deadline has passed.
inline Duration time_left(Deadline deadline) { return deadline - deadline_in({}); }
/// Returns the time by which that fraction of what is left until `deadline` has gone by.
inline Deadline fraction_of(Deadline deadline, int numerator, int denominator) {
  return deadline_in(time_left(deadline) * numerator / denominator);
}

inline double to_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

/// Neither span may be negative.
inline Duration saturating_sum(Duration one, Duration other) {
  return other > Duration::max() - one ? Duration::max() : one + other;
}

inline std::int64_t to_nanoseconds(Time time) { return time.time_since_epoch().count(); }
inline Time from_nanoseconds(std::int64_t count) { return Time(Duration(count)); }

} // namespace jitstash
