#include "os/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cerrno>

namespace jitstash {

int above_standard_streams(int opened) {
  if (opened < 0 || opened > STDERR_FILENO) return opened;
  const int moved = ::fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(opened);
  return moved;
}

Descriptor::Descriptor(int number) : m_number(number) {
  if (number < 0) return;
  struct statx raw{};
  if (::statx(number, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
              STATX_MODE | STATX_INO | STATX_NLINK | STATX_BTIME, &raw) != 0) {
    m_error = errno;
    return;
  }
  m_mode = raw.stx_mode;
  m_has_name = raw.stx_nlink > 0;
  m_device = makedev(raw.stx_dev_major, raw.stx_dev_minor);
  m_inode = raw.stx_ino;
  if ((raw.stx_mask & STATX_BTIME) != 0) m_birth = raw.stx_btime.tv_sec ^ raw.stx_btime.tv_nsec;
}

bool Descriptor::is_same_file(const Descriptor& other) const {
  return m_device == other.m_device && m_inode == other.m_inode &&
         (!m_birth || !other.m_birth || m_birth == other.m_birth);
}

Descriptor::State Descriptor::state() const {
  const Descriptor now(m_number);
  if (now.m_error == EBADF) return State::lost;
  // Nothing is known of a file that has gone bad on its server, or in a sandbox without statx.
  if (m_error != 0 || now.m_error != 0) return State::open;
  if (!is_same_file(now)) return State::lost;
  return now.m_has_name ? State::open : State::deleted;
}

} // namespace jitstash
