"""Linux's NFS server and two of its clients, each in a guest of its own."""

import contextlib
import itertools
import socket
import subprocess

from qemu_guest import ENVIRONMENT, ROOT_ENVIRONMENT, Guest, make_initramfs
from rigs import JITSTASH, PYTHON

SHARED = "/run/shared"  # The clients have this name for it, and the server the next.
EXPORTED = "/run/exported"

_SERVER = f"""
busybox hostname server; busybox ip link set lo up
for n in 0 1; do busybox ip addr add 10.0.$n.1/24 dev eth$n; busybox ip link set eth$n up; done
mkdir -p {EXPORTED} /run/rpcbind /run/nfs
mount -o usrquota /dev/vda {EXPORTED}; chmod 1777 {EXPORTED}
mkdir -p /var/lib/nfs; mount -t tmpfs none /var/lib/nfs; mkdir /var/lib/nfs/v4recovery
touch /etc/exports /var/lib/nfs/etab; mount -t nfsd none /proc/fs/nfsd
echo '_rpc:x:990:65534::/run/rpcbind:/bin/false' >> /etc/passwd
rpcbind > /dev/null 2>&1
exportfs -o rw,sync,root_squash,no_subtree_check,fsid=0 10.0.0.0/16:{EXPORTED}
rpc.mountd > /dev/null 2>&1
"""
_START_NFSD = "rpc.nfsd --grace-time 10 --lease-time 10 4"

# These are the positions of the counts in the lines of /proc/net/rpc/nfsd. They are numbers from
# RFC 1813 and RFC 8881. A request of version 4 holds several operations, and one of these if any.
_MOVE_DATA = {"3": (6, 7, 21), "4.2": (5, 25, 38)}
_PUTFH = 22


class NfsCluster:
    def __init__(self, directory, ending):
        """The guests end with the ExitStack `ending`."""
        initramfs, disk = make_initramfs(directory), directory / "disk"
        subprocess.run(
            ["mkfs.ext4", "-q", "-O", "quota", disk, "512M"],
            env=ROOT_ENVIRONMENT,
            check=True,
            capture_output=True,
        )
        cables = [socket.socketpair() for _ in range(2)]
        self.server = Guest("server", initramfs, [ends[0] for ends in cables], disk)
        ending.callback(self.server.end)
        self.nodes = []
        for number, (near, far) in enumerate(cables):
            with near, far:
                self.nodes.append(Guest(f"node{number}", initramfs, [far]))
            ending.callback(self.nodes[-1].end)
        self.server.shell(_SERVER + _START_NFSD)
        for number, node in enumerate(self.nodes):
            node.shell(f"""busybox hostname {node.name}; mkdir {SHARED}
                mkdir -m 1777 /run/local /run/signals
                busybox ip addr add 10.0.{number}.2/24 dev eth0; busybox ip link set eth0 up""")
        self.version, self.tier = None, None
        self._names = itertools.count()

    def mount(self, version):
        """Mount afresh with the default options, which empties the clients' caches."""
        self.version = version
        for number, node in enumerate(self.nodes):
            # Version 3's locks need a daemon on each client, and nothing here takes one.
            source, options = (EXPORTED, "nolock,") if version == "3" else ("/", "")
            node.shell(f"""! mountpoint -q {SHARED} || umount {SHARED}
                mount.nfs 10.0.{number}.1:{source} {SHARED} -o {options}vers={version},hard""")

    def new_tier(self):
        self.tier = f"{SHARED}/tier{next(self._names)}"

    def on_server(self, path):
        return path.replace(SHARED, EXPORTED)

    def start(self, node, *command, user=1001, local=None, **variables):
        """Start a command with the tier, on a node directory of that name or else a fresh one."""
        env = ENVIRONMENT | {
            "HOME": "/nonexistent",
            "JITSTASH_CONFIG": "/dev/null",
            "JITSTASH_PATH": self.tier,
            "JITSTASH_LOCAL_DIR": f"/run/local/{local or next(self._names)}",
            "JITSTASH_TIMEOUT": 30,  # Emulation is slow.
        }
        return self.nodes[node].start(*command, user=user, env=env | variables)

    def start_job(self, node, *arguments, launcher=JITSTASH, **options):
        return self.start(node, launcher, "run", "--", PYTHON, *arguments, **options)

    def tool(self, node, *words, status=0, **options):
        done = self.start(node, JITSTASH, *words, **options).result(300)
        assert status is None or done.returncode == status, done
        return done.stdout

    def requests(self):
        """Return the server's counts of requests that move no data, and of those for a lock."""
        lines = {
            words[0]: words[2:]
            for words in map(str.split, self.server.shell("cat /proc/net/rpc/nfsd").splitlines())
        }
        counts = [*map(int, lines["proc3" if self.version == "3" else "proc4ops"])]
        # Each request about a file names it once. The others only keep the session alive.
        whole = sum(counts) if self.version == "3" else counts[_PUTFH]
        locks = 0 if self.version == "3" else sum(counts[12:15])
        return whole - sum(counts[position] for position in _MOVE_DATA[self.version]), locks

    @contextlib.contextmanager
    def server_frozen(self):
        """The server answers nothing, as if its cable had been pulled."""
        self.server.freeze()
        try:
            yield
        finally:
            self.server.thaw()

    def restart_server(self):
        """Stop the kernel's server, which forgets all open files, and start it again."""
        self.server.shell(f"rpc.nfsd 0; sleep 2; {_START_NFSD}")
