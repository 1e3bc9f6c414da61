// A file descriptor, and the exception that becomes an operation's error.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <exception>
#include <string>
#include <utility>

namespace simfs {

using Stat = struct stat;

struct Failure : std::exception {
  explicit Failure(int number) : code(number) {}
  int code;
};

template <class T> T check(T result) {
  if (result < 0) throw Failure(errno);
  return result;
}

class Descriptor {
public:
  Descriptor() = default;
  explicit Descriptor(int fd) : m_fd(check(fd)) {}
  Descriptor(Descriptor&& other) noexcept : m_fd(std::exchange(other.m_fd, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(m_fd, other.m_fd);
    return *this;
  }
  ~Descriptor() {
    if (m_fd >= 0) close(m_fd);
  }
  int get() const { return m_fd; }
  std::string path() const { return "/proc/self/fd/" + std::to_string(m_fd); }
  Descriptor reopen(int flags) const { return Descriptor(open(path().c_str(), flags)); }
  Stat stat() const {
    Stat status{};
    check(fstat(m_fd, &status));
    return status;
  }

private:
  int m_fd = -1;
};

} // namespace simfs
