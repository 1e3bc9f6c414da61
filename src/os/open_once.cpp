#include "os/open_once.h"

#include "os/accounts.h"
#include "util/threads.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace jitstash {
namespace {

using SharedFile = std::shared_ptr<const File>;

constexpr int k_idle_milliseconds = 10'000;
constexpr int k_milliseconds_to_answer = 2000;

/// Holds a socket message of one byte, with one descriptor attached.
class DescriptorMessage {
public:
  explicit DescriptorMessage(int descriptor = -1) {
    m_header.msg_iov = &m_data;
    m_header.msg_iovlen = 1;
    m_header.msg_control = m_control.data();
    m_header.msg_controllen = m_control.size();
    cmsghdr* first = CMSG_FIRSTHDR(&m_header);
    first->cmsg_len = CMSG_LEN(sizeof descriptor);
    first->cmsg_level = SOL_SOCKET;
    first->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(first), &descriptor, sizeof descriptor);
  }
  DescriptorMessage(DescriptorMessage&&) = delete;

  void send(int socket) { sendmsg(socket, &m_header, MSG_NOSIGNAL | MSG_DONTWAIT); }

  /// Returns the descriptor, or -1.
  int receive(int socket) {
    int descriptor = -1;
    if (recvmsg(socket, &m_header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) != 1) return descriptor;
    if (const cmsghdr* first = CMSG_FIRSTHDR(&m_header); first && first->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&descriptor, CMSG_DATA(first), sizeof descriptor);
    }
    return descriptor;
  }

private:
  char m_byte = 0;
  iovec m_data{&m_byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> m_control{};
  msghdr m_header{};
};

/// Anyone can bind or connect to a name of the abstract namespace.
bool peer_is_this_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() &&
         peer.uid != k_nobody;
}

bool has_input(int socket, int milliseconds) {
  pollfd wanted{socket, POLLIN, 0};
  return poll(&wanted, 1, milliseconds) > 0;
}

void answer_requests(const File& listener, const File& file) {
  while (listener.descriptor()
             .map([](int socket) { return has_input(socket, k_idle_milliseconds); })
             .value_or(false)) {
    const auto socket = listener.descriptor();
    const int peer = socket ? accept4(*socket, nullptr, nullptr, SOCK_CLOEXEC) : -1;
    if (peer < 0) break;
    const auto descriptor = file.descriptor();
    if (descriptor && peer_is_this_user(peer)) DescriptorMessage(*descriptor).send(peer);
    close(peer);
  }
  // A forked child has the socket too, but no thread to answer.
  if (const auto socket = listener.descriptor()) shutdown(*socket, SHUT_RDWR);
}

} // namespace

Result<SharedFile> open_once(FileSystem& file_system, const Digest& name, const std::string& path,
                             const std::function<Result<File>()>& open) {
  const auto open_here = [&]() -> Result<SharedFile> {
    return open().map([](File file) { return std::make_shared<const File>(std::move(file)); });
  };
  sockaddr_un address{AF_UNIX, {}};
  ("jitstash-" + name.hex()).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const auto* target = reinterpret_cast<const sockaddr*>(&address);

  const int number = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  auto adopted = file_system.adopt(number, "a socket", O_RDWR);
  if (!adopted) return open_here();
  const auto own = std::make_shared<const File>(std::move(*adopted));
  const int socket = own->descriptor().value_or(-1);
  if (bind(socket, target, sizeof address) == 0 && listen(socket, SOMAXCONN) == 0) {
    SharedFile file = TRY(open_here());
    if (auto thread = start_thread([own, file] { answer_requests(*own, *file); })) thread->detach();
    return file;
  }
  if (connect(socket, target, sizeof address) == 0 && peer_is_this_user(socket) &&
      has_input(socket, k_milliseconds_to_answer) && own->descriptor()) {
    if (auto file = file_system.adopt(DescriptorMessage().receive(socket), path, O_RDONLY)) {
      return std::make_shared<const File>(std::move(*file));
    }
  }
  return open_here();
}

} // namespace jitstash
