"""Reads the tiers in one rank, and sends them to every node over MPI.

Call `preload()` before anything is compiled, or launch `python -m jitstash.mpi` before the program.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from typing import Any

from . import _attach, _core

__all__ = ["preload"]

_PIECE = 16 * 2**20
_FLUX_SECONDS = 10


def preload(comm: Any = None) -> bool:
    """Give each node of `comm` (default: all) what its rank 0 finds in the tiers.

    All ranks of `comm` must call it. It returns True on all of them if every node has received and
    verified the entries. If not, it warns, and the nodes that lack them read the tiers themselves.
    """
    return _preload(comm, 0)


def _preload(comm: Any, allocated_nodes: int) -> bool:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD if comm is None else comm
    try:
        directory, confirmed = _core.broadcast_place()
    except ValueError as error:  # Raising would leave the other ranks waiting.
        _attach.warn("settings", f"{error}. Nothing is preloaded.")
        directory, confirmed = "", False
    if comm.allreduce(confirmed, MPI.LAND):
        return True

    # Processes that share a node directory are one node, and their first rank receives.
    host = comm.Split_type(MPI.COMM_TYPE_SHARED, comm.rank)
    identity = _identity(directory)
    leads = host.allgather(identity).index(identity) == host.rank
    host.Free()
    leaders = comm.Split(0 if leads else MPI.UNDEFINED, comm.rank)
    received = True
    if leads:
        received = _transfer(leaders, directory)
        leaders.Free()

    complete = bool(comm.allreduce(received, MPI.LAND))
    nodes = comm.allreduce(int(leads), MPI.SUM)
    if complete:
        # The job's later steps may rely on the entries only if every node of the job has them.
        if comm.rank == 0:
            allocated_nodes = _core.count_allocated_nodes() or allocated_nodes
        is_whole_job = comm.bcast(nodes == allocated_nodes)
        is_agreed = comm.size == MPI.COMM_WORLD.size
        opened = _core.reload_broadcast(is_agreed, nodes if leads and is_whole_job else 0)
        # Another step of the job may have replaced the entries on some nodes meanwhile.
        is_like_first = comm.bcast(opened) == opened != b""
        if not (complete := bool(comm.allreduce(is_like_first, MPI.LAND))):
            _core.discard_broadcast()
    elif directory:
        _core.reload_broadcast(False, 0)
    return complete


def _count_flux_nodes() -> int:
    """Return the nodes of the enclosing Flux instance, which no variable gives, or else 0.

    It starts a process, so it must be called before MPI_Init.
    """
    if os.environ.get("FLUX_TASK_RANK", "0") != "0" or "FLUX_JOB_ID" not in os.environ:
        return 0
    try:
        return int(subprocess.check_output(["flux", "getattr", "size"], timeout=_FLUX_SECONDS))
    except (OSError, ValueError, subprocess.SubprocessError):
        # This is safe for one node, since a later step with more nodes ignores the confirmation.
        return int(os.environ.get("FLUX_JOB_NNODES") == "1")


def _identity(directory: str) -> tuple[int, int] | None:
    try:
        status = os.stat(directory)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _transfer(leaders: Any, directory: str) -> bool:
    """Take part in every broadcast, whatever fails here: the others are waiting."""
    problems: list[str] = []
    name = os.urandom(16).hex() + ".tmp"
    path = os.path.join(directory, name)
    sends = leaders.rank == 0
    with contextlib.ExitStack() as files:
        file, size = None, 0
        with _noting(problems):
            if directory and sends:
                _core.write_broadcast(os.fsencode(path))
                size = os.path.getsize(path)
            if directory:
                file = files.enter_context(open(path, "rb" if sends else "xb", buffering=0))
        size = leaders.bcast(size)
        buffer = memoryview(bytearray(min(size, _PIECE)))
        for start in range(0, size, _PIECE):
            piece = buffer[: size - start]
            with _noting(problems):
                if file and sends:
                    file.readinto(piece)
            leaders.Bcast(piece)
            with _noting(problems):
                if file and not sends:
                    file.write(piece)
    if file and size and not problems:
        with _noting(problems):
            _core.adopt_broadcast(name)
    elif directory:
        with contextlib.suppress(OSError):
            os.unlink(path)
    if problems:
        _attach.warn("storage", f"preload failed ({problems[0]}); nodes read the tiers themselves.")
    return bool(file and size and not problems)


@contextlib.contextmanager
def _noting(problems: list[str]) -> Any:
    try:
        yield
    except (OSError, RuntimeError, MemoryError) as error:
        problems.append(str(error))


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit("usage: mpiexec python -m jitstash.mpi\nSettings come from JITSTASH_* variables.")
    try:
        _preload(None, _count_flux_nodes())
    except ImportError as missing:
        sys.exit(f"jitstash: {missing}; install mpi4py for this Python.")
