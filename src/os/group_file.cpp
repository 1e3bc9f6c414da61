#include "os/group_file.h"

#include "os/descriptor.h"

#include <linux/memfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace jitstash {

int create_group_file() {
  const int descriptor = above_standard_streams(
      static_cast<int>(syscall(SYS_memfd_create, "jitstash-memory-1", MFD_CLOEXEC)));
  if (descriptor >= 0) fchmod(descriptor, S_IRUSR | S_IWUSR);
  return descriptor;
}

} // namespace jitstash
