#pragma once

#include <tl/expected.hpp>

#include <cstdint>
#include <string>
#include <utility>

namespace jitstash {

enum class ErrorKind : std::uint8_t {
  system,        ///< A system call failed.
  missing,       ///< The file is not there, or went away while it was being read.
  stale,         ///< It changed or was replaced while it was being read, and may still be there.
  exists,        ///< The name is taken.
  not_directory, ///< A file stands where a directory was expected.
  denied,        ///< Permissions forbid it.
  read_only,     ///< The file system or the tier takes no writes.
  full,          ///< There is no space, or the quota is used up.
  damaged,       ///< The bytes are not what was written.
  newer,         ///< It was written in a format that this version does not know.
  untrusted,     ///< Someone whose code we do not run could have written it.
  timeout,       ///< No answer came before the deadline.
  invalid,       ///< The user's input is wrong. The cause says how to fix it.
};

struct Error {
  ErrorKind kind;
  std::string subject; ///< It names the path or setting concerned.
  std::string cause;

  /// Returns "subject: cause".
  [[nodiscard]] std::string message() const;
  /// Returns whether another process has deleted or replaced the file, so that looking again may
  /// help.
  [[nodiscard]] bool is_race() const;
  /// Returns whether this user cannot write there.
  [[nodiscard]] bool is_refusal() const;
  /// Returns whether the file may hold something that the reader has not seen.
  [[nodiscard]] bool is_unread() const;
};

template <class T> using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

Failure fail(ErrorKind kind, std::string subject, std::string cause);
Failure fail_with_errno(int code, std::string path);

template <class T> bool failed_as(const Result<T>& result, ErrorKind kind) {
  return !result && result.error().kind == kind;
}

template <class T> bool failed_as(const Result<T>& result, bool (Error::*test)() const) {
  return !result && (result.error().*test)();
}

/// Marks a result as dropped on purpose, as in clean-up that has no remedy.
template <class T> void best_effort(const Result<T>& /*result*/) {}

namespace detail {
template <class T> T take(Result<T>& result) { return std::move(*result); }
inline void take(Result<void>& /*result*/) {}
} // namespace detail

} // namespace jitstash

/// Gives the value of a Result, or else returns its error from the enclosing function.
#define TRY(...)                                                                                   \
  __extension__({                                                                                  \
    auto tried = (__VA_ARGS__);                                                                    \
    if (!tried) return ::jitstash::Failure(std::move(tried.error()));                              \
    ::jitstash::detail::take(tried);                                                               \
  })
