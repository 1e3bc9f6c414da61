#include "base/error.h"

#include "base/text.h"

#include <cerrno>
#include <system_error>

namespace jitstash {
namespace {

ErrorKind kind_of(int code) {
  switch (code) {
  case ENOENT:
  case ESTALE: // How NFS says that another node deleted an open file.
    return ErrorKind::missing;
  case EEXIST:
    return ErrorKind::exists;
  case ENOTDIR:
    return ErrorKind::not_directory;
  case EROFS:
  case EACCES:
  case EPERM:
    return ErrorKind::read_only;
  default:
    return ErrorKind::system;
  }
}

} // namespace

std::string Error::message() const { return subject + ": " + cause; }

Failure fail(ErrorKind kind, std::string subject, std::string cause) {
  return Failure(Error{kind, std::move(subject), std::move(cause)});
}

Failure fail_with_errno(int code, std::string path) {
  std::string cause = std::generic_category().message(code);
  cause.replace(0, 1, lower_case(cause.substr(0, 1)));
  return fail(kind_of(code), std::move(path), std::move(cause));
}

} // namespace jitstash
