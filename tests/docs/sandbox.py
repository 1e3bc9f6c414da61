"""A pretend cluster in one directory, in which the manual's examples run. It needs root.

Each command gets that directory as its root, with this machine's programs mounted read-only. So
the users, host names and paths that it prints are real, and it can change nothing outside.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from rigs import PREFIX, PROJECT

USERS = {"root": 0, "admin": 1000, "alice": 1001, "bob": 1002}
LAB = 2000  # All but root are members of this group.
INSTALL = "/sw/jitstash"
_SLURM_COMMAND = re.compile(r"\b(salloc|sbatch|srun)\b")

_SYSTEM = ("/usr", "/etc/alternatives", "/etc/ld.so.cache", "/etc/OpenCL")
_ENTER = 'mount -a -T "$0/etc/fstab" && echo "$1" > /proc/sys/kernel/hostname && shift && exec "$@"'
# A user's exported variables last from command to command, and follow the user to each node.
_SHELL = """. /var/shells/$USER
trap 'unset SLURM_CONF; export -p > /var/shells/$USER' EXIT
cd; eval "$0"
"""


def why_not():
    namespaces = ["unshare", "--mount", "--uts", "--net", "true"]
    if subprocess.run(namespaces, capture_output=True).returncode != 0:
        return "the examples need root, and namespaces"
    programs = ("slurmctld", "slurmd", "munged", "ip", "/usr/share/lmod/lmod/libexec/lmod")
    if not all(map(shutil.which, programs)):
        return "the examples need Slurm, MUNGE, iproute2 and Lmod"
    return None


class Sandbox:
    """Users with a home and a scratch directory each, and nodes with a /tmp each."""

    def __init__(self, directory):
        self.root, self.nodes = Path(directory, "root"), Path(directory, "nodes")
        for name in ("", "etc", "home", "scratch", "sw", "var", "var/shells", "projects"):
            self._make(name)
        for name in ("bin", "sbin", "lib", "lib64"):
            (self.root / name).symlink_to(f"usr/{name}")
        self._make("sw/pipeline", "admin")
        self._make("projects/lab", "alice", 0o775)
        os.chown(self.root / "projects/lab", -1, LAB)
        accounts = [f"{user}:x:{n}:{n}::/home/{user}:/bin/bash\n" for user, n in USERS.items()]
        groups = [f"{user}:x:{n}:\n" for user, n in USERS.items()]
        self._write("etc/passwd", "".join(accounts))
        self._write("etc/group", "".join(groups) + f"lab:x:{LAB}:admin,alice,bob\n")
        self._write("etc/hosts", "127.0.0.1 localhost login\n")
        for user in USERS:
            self._make(f"home/{user}", user)
            self._make(f"scratch/{user}", user)
            self._write(f"var/shells/{user}", "", user)
        for example in PROJECT.glob("examples/*.py"):
            self.give(example.name, example.read_text())

    def give(self, name, text):
        """Write a file. A relative name puts it into every user's home."""
        if name.startswith("/"):
            self._write(name[1:], text)
        else:
            for user in USERS:
                self._write(f"home/{user}/{name}", text, user)

    def run(self, user, node, command):
        """Return the command's exit status, and its stdout and stderr in one."""
        self._write("etc/fstab", self._mounts(node))
        words = ["unshare", "--mount", "--uts", "--net", "sh", "-c", _ENTER, self.root, node]
        words += ["chroot", self.root]
        if _SLURM_COMMAND.search(command):
            words += ["sh", "-c", 'mkdir -p /tmp/$$ && exec /var/slurm.sh /tmp/$$ "$@"', "sh"]
        words += ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        variables = {
            "USER": user,
            "HOME": f"/home/{user}",
            "SCRATCH": f"/scratch/{user}",
            "PATH": f"{INSTALL}/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "JITSTASH_PATH": f"/scratch/{user}/jitstash",
            "JITSTASH_LOCAL_DIR": "/tmp",
            "LANG": "C.UTF-8",
            "OPENBLAS_NUM_THREADS": "1",
            "JAX_PLATFORMS": "cpu",  # A machine with a GPU must give the same output.
            "PYOPENCL_CTX": "portable",
        }
        result = subprocess.run(
            [*words, "bash", "-c", _SHELL, command],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            umask=0o022,
        )
        return result.returncode, result.stdout

    def _mounts(self, node):
        local = [self.nodes / node / name for name in ("tmp", "shm")]
        for directory in local:
            directory.mkdir(parents=True, exist_ok=True)
            directory.chmod(0o1777)
        python = {Path(path) for path in (sys.base_prefix, *sys.path) if path}
        present = ("/usr", PREFIX, PROJECT / "tests")
        outside = sorted(path for path in python if not any(map(path.is_relative_to, present)))
        mounts = [
            ("/dev", "/dev", "rbind"),
            ("/proc", "/proc", "rbind"),
            ("/sys", "/sys", "rbind"),
            (local[0], "/tmp", "bind"),
            (local[1], "/dev/shm", "bind"),
            (PREFIX, INSTALL, "bind,ro"),
            (PROJECT / "tests/support/slurm.sh", "/var/slurm.sh", "bind,ro"),
            *((path, path, "bind,ro") for path in (*_SYSTEM, *outside)),
        ]
        lines = []
        for source, target, options in mounts:
            name = str(target)[1:]
            if os.path.isfile(source):
                self._write(name, "")
            if os.path.exists(source):
                places = (str(path).replace(" ", r"\040") for path in (source, self.root / name))
                lines.append(f"{' '.join(places)} none {options},X-mount.mkdir\n")
        return "".join(lines)

    def _make(self, name, user="root", mode=0o755):
        (self.root / name).mkdir(parents=True)
        self._own(name, user, mode)

    def _write(self, name, text, user="root"):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        self._own(name, user, 0o644)

    def _own(self, name, user, mode):
        os.chown(self.root / name, USERS[user], USERS[user])
        (self.root / name).chmod(mode)
