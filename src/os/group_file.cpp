#include "os/group_file.h"

#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace jitstash {

int create_group_file() {
  const auto created =
      static_cast<int>(syscall(SYS_memfd_create, "jitstash-memory-1", MFD_CLOEXEC));
  if (created < 0) return -1;
  // A program that was started with stdout closed must not print into it.
  const int descriptor = fcntl(created, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(created);
  if (descriptor >= 0) fchmod(descriptor, S_IRUSR | S_IWUSR);
  return descriptor;
}

} // namespace jitstash
