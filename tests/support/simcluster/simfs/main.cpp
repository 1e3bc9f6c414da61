// simfs is one node's NFS-like mount of a directory that all nodes share.
//
// This process plays the NFS client, and the backing directory plays the server. When the mount
// ends, the counts of its round trips go to stdout as JSON. Each top-level directory is an area,
// which acts as a file system of its own.
//
// The parts are headers, so that the tests build it with one call of the compiler.
#define FUSE_USE_VERSION 312

#include "attributes.h"
#include "contents.h"
#include "listings.h"
#include "locks.h"
#include "names.h"

#include <linux/fuse.h>
#include <sys/resource.h>

#include <iomanip>
#include <iostream>
#include <system_error>

namespace simfs {
namespace {

/// Wraps an operation so that a thrown Failure becomes its error reply.
template <auto Operation>
constexpr auto k_replying = [](fuse_req_t request, auto... arguments) {
  try {
    Operation(request, arguments...);
  } catch (const Failure& failure) {
    fuse_reply_err(request, failure.code);
  }
};

void op_init(void* /*unused*/, fuse_conn_info* connection) {
  connection->want &= ~(FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_READDIRPLUS_AUTO);
  connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
  connection->max_background = 128; // Read-ahead that hangs must not stall other areas.
}

/// libfuse 3.14 leaves FUSE_PARALLEL_DIROPS out of its first reply. Without it the kernel runs one
/// lookup per directory at a time, and a process queued behind a hung one cannot be killed.
ssize_t send_reply(int fd, iovec* parts, int part_count, void* /*unused*/) {
  static std::atomic<bool> first = true;
  if (first.exchange(false) && part_count == 2) {
    static_cast<fuse_init_out*>(parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
  }
  return writev(fd, parts, part_count);
}

ssize_t receive_request(int fd, void* buffer, size_t size, void* /*unused*/) {
  return read(fd, buffer, size);
}

fuse_lowlevel_ops operations() {
  fuse_lowlevel_ops ops{};
  ops.init = op_init;
  ops.forget = op_forget;
  ops.lookup = k_replying<op_lookup>;
  ops.mkdir = k_replying<op_mkdir>;
  ops.symlink = k_replying<op_symlink>;
  ops.link = k_replying<op_link>;
  ops.unlink = k_replying<op_remove<0>>;
  ops.rmdir = k_replying<op_remove<AT_REMOVEDIR>>;
  ops.rename = k_replying<op_rename>;
  ops.readlink = k_replying<op_readlink>;
  ops.getattr = k_replying<op_getattr>;
  ops.setattr = k_replying<op_setattr>;
  ops.statfs = k_replying<op_statfs>;
  ops.opendir = k_replying<op_opendir>;
  ops.readdirplus = k_replying<op_readdirplus>;
  ops.releasedir = op_releasedir;
  ops.open = k_replying<op_open>;
  ops.create = k_replying<op_create>;
  ops.read = k_replying<op_read>;
  ops.write = k_replying<op_write>;
  ops.fsync = k_replying<op_fsync>;
  ops.flush = k_replying<op_flush>;
  ops.release = op_release;
  ops.getlk = k_replying<op_getlk>;
  ops.setlk = k_replying<op_setlk>;
  ops.flock = k_replying<op_flock>;
  return ops;
}

void print_counts() {
  const char* area_separator = "";
  std::cout << '{';
  for (const auto& [area, kinds] : mount.counts) {
    std::cout << std::exchange(area_separator, ",") << std::quoted(area) << ":{";
    const char* separator = "";
    for (const auto& [kind, total] : kinds) {
      std::cout << std::exchange(separator, ",") << std::quoted(kind) << ':' << total;
    }
    std::cout << '}';
  }
  std::cout << '}' << '\n';
}

size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

int run(const std::string& mount_point) {
  fuse_args args = FUSE_ARGS_INIT(0, nullptr);
  fuse_opt_add_arg(&args, "simfs");
  fuse_opt_add_arg(&args, "-oallow_other,default_permissions,auto_unmount,fsname=simfs");
  const fuse_lowlevel_ops ops = operations();
  mount.session = fuse_session_new(&args, &ops, sizeof ops, nullptr);
  fuse_opt_free_args(&args);
  fuse_custom_io io{};
  io.writev = send_reply;
  io.read = receive_request;
  if (mount.session == nullptr || fuse_set_signal_handlers(mount.session) != 0 ||
      fuse_session_mount(mount.session, mount_point.c_str()) != 0 ||
      fuse_session_custom_io(mount.session, &io, fuse_session_fd(mount.session)) != 0) {
    return 1;
  }
  std::cout << "mounted\n" << std::flush;
  fuse_loop_config* loop = fuse_loop_cfg_create();
  fuse_loop_cfg_set_max_threads(loop, 1024); // Each request that hangs holds one.
  const int status = fuse_session_loop_mt(mount.session, loop);
  fuse_loop_cfg_destroy(loop);
  fuse_remove_signal_handlers(mount.session);
  fuse_session_destroy(mount.session); // auto_unmount removes the mount when this process ends.
  print_counts();
  return status < 0 ? 1 : 0;
}

} // namespace
} // namespace simfs

int main(int argc, char** argv) try {
  using namespace simfs;
  if (argc != 5) {
    std::cerr << "usage: simfs BACKING MOUNT_POINT FAULTS_FILE LATENCY_MS\n";
    return 2;
  }
  mount.root.fd = Descriptor(open(argv[1], O_PATH | O_DIRECTORY));
  mount.root.attributes_expire = now() + 1e6;
  mount.faults_file = argv[3];
  mount.latency = Seconds(std::stod(argv[4]) / 1000);
  mount.prefetch_limit = raise_descriptor_limit() / 2;
  umask(0); // The kernel has applied the caller's.
  return run(argv[2]);
} catch (const simfs::Failure& failure) {
  std::cerr << "simfs: backing directory: " << std::generic_category().message(failure.code)
            << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << "simfs: " << error.what() << '\n';
  return 1;
}
