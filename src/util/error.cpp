#include "util/error.h"

#include "util/text.h"

#include <cerrno>
#include <system_error>

namespace jitstash {
namespace {

ErrorKind kind_of(int code) {
  switch (code) {
  case ENOENT:
    return ErrorKind::missing;
  case ESTALE:
    return ErrorKind::stale;
  case EEXIST:
    return ErrorKind::exists;
  case ENOTDIR:
    return ErrorKind::not_directory;
  case EACCES:
  case EPERM:
    return ErrorKind::denied;
  case EROFS:
    return ErrorKind::read_only;
  case ENOSPC:
  case EDQUOT:
  case EFBIG:
    return ErrorKind::full;
  case ETIMEDOUT:
    return ErrorKind::timeout;
  default:
    return ErrorKind::system;
  }
}

} // namespace

std::string Error::message() const { return subject + ": " + cause; }

bool Error::is_race() const { return kind == ErrorKind::missing || kind == ErrorKind::stale; }

bool Error::is_refusal() const { return kind == ErrorKind::denied || kind == ErrorKind::read_only; }

bool Error::is_unread() const {
  return kind != ErrorKind::missing && kind != ErrorKind::damaged && kind != ErrorKind::untrusted;
}

Failure fail(ErrorKind kind, std::string subject, std::string cause) {
  return Failure(Error{kind, std::move(subject), std::move(cause)});
}

Failure fail_with_errno(int code, std::string path) {
  std::string cause = std::generic_category().message(code);
  cause.replace(0, 1, lower_case(cause.substr(0, 1)));
  return fail(kind_of(code), std::move(path), std::move(cause));
}

} // namespace jitstash
