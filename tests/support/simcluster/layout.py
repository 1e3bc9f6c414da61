"""Makes the directories below a cluster's root.

server/          holds the shared files. Tests prepare and inspect them here, uncounted.
shared/          shows server/ through simfs, on a node only.
nodes/N/local/   is a node's own storage, which the node sees as local/.
jobs/N/          holds the output of a job's ranks.
"""

import contextlib
import fcntl
import itertools
import os
import shutil
import tempfile
from pathlib import Path

from faults import write_faults
from job import SimulationError


def _make_directory(path, mode=0o755, owner=0):
    with contextlib.suppress(FileExistsError):
        path.mkdir()
        os.chown(path, owner, owner)
        path.chmod(mode)


def prepare_root(given):
    root = given.resolve()
    temporary = {Path(place).resolve() for place in (tempfile.gettempdir(), "/tmp", "/var/tmp")}
    if temporary.isdisjoint(root.parents):
        raise SimulationError(f"--root must lie under a temporary directory, and {root} does not")
    root.mkdir(parents=True, exist_ok=True)
    root.chmod(root.stat().st_mode & 0o7777 | 0o055)
    for name in ("shared", "local", "nodes", "jobs", "server", "server/home", "server/common"):
        _make_directory(root / name)
    _make_directory(root / "server/scratch", 0o1777)
    return root


def prepare_user(root, uid):
    closed = [p for p in root.parents if p.stat().st_uid != uid and not p.stat().st_mode & 0o001]
    if uid != 0 and closed:
        raise SimulationError(f"uid {uid} cannot enter {closed[0]}; choose a --root outside it")
    _make_directory(root / "server/home" / str(uid), 0o700, uid)


def claim_hosts(root, count, held):
    """Take the lowest nodes that no running job has, until the ExitStack `held` ends."""
    hosts, names = [], (f"node{number}" for number in itertools.count())
    while len(hosts) < count:
        host = next(names)
        _make_directory(root / "nodes" / host)
        lock = held.enter_context((root / "nodes" / host / "lock").open("w"))
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            hosts.append(host)
    return hosts


def claim_job_number(root):
    number = 1
    while True:
        with contextlib.suppress(FileExistsError):
            (root / "jobs" / str(number)).mkdir()
            return number
        number += 1


def prepare_node(node_directory, options):
    local = node_directory / "local"
    if local.exists() and not options.keep_local:
        shutil.rmtree(local)
    _make_directory(local, 0o1777)
    _make_directory(local / "tmp", 0o1777)
    _make_directory(local / f"jitstash-{options.uid}", 0o700, options.uid)
    write_faults(node_directory, options.fault)
