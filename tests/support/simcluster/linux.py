"""Namespaces, bind mounts and the ending of a process's descendants."""

import collections
import contextlib
import ctypes
import os
import signal
from pathlib import Path

from job import SimulationError

CLONE_NEWNS, CLONE_NEWUTS = 0x20000, 0x4000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
_LIBC = ctypes.CDLL(None, use_errno=True)


def _call(function, *arguments):
    words = [ctypes.c_ulong(one) if isinstance(one, int) else one for one in arguments]
    if getattr(_LIBC, function)(*words) != 0:
        raise SimulationError(f"{function}{arguments}: {os.strerror(ctypes.get_errno())}")


def signal_when_parent_ends(number):
    _call("prctl", PR_SET_PDEATHSIG, number, 0, 0, 0)


def adopt_orphans():
    _call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def unshare_mounts_and_host_name():
    _call("unshare", CLONE_NEWNS | CLONE_NEWUTS)
    _call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)


def bind(source, target, *, read_only=False):
    _call("mount", bytes(source), bytes(target), None, MS_BIND, None)
    if read_only:
        _call("mount", None, bytes(target), None, MS_BIND | MS_REMOUNT | MS_RDONLY, None)


def expose(directories):
    """Let all users of this mount namespace reach the directories, even below a closed one.

    An empty file system covers each closed parent, and only these directories are put back in it.
    """
    sources = {path.resolve(): os.open(path, os.O_PATH) for path in directories}
    mask = os.umask(0o022)
    for path, descriptor in sorted(sources.items()):
        for parent in reversed(path.parents):
            if parent.exists() and not parent.stat().st_mode & 0o001:
                _call("mount", b"tmpfs", bytes(parent), b"tmpfs", 0, b"mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            bind(Path(f"/proc/self/fd/{descriptor}"), path)
        os.close(descriptor)
    os.umask(mask)


def _children_by_parent():
    children = collections.defaultdict(list)
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[1])].append(int(name))
    return children


def kill_descendants(spare=None):
    """Kill all at once, since one may wait behind another. Return this process's own children."""
    children = _children_by_parent()
    own = [pid for pid in children[os.getpid()] if pid != spare]
    remaining = own.copy()
    while remaining:
        pid = remaining.pop()
        remaining += children.pop(pid, [])
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return own


def end_descendants(spare=None):
    """Kill and reap every descendant but `spare`. Return how many were still running."""
    killed = 0
    while pids := kill_descendants(spare):
        killed += sum(os.waitpid(pid, 0)[1] == signal.SIGKILL for pid in pids)
    return killed
