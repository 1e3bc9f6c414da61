"""Measures what a program with CloudVolumes reads and keeps. It imports no CloudVolume."""

import contextlib
import os
import re
import sys
from pathlib import Path

_CHUNK_FILE = re.compile(r"/\d+-\d+_\d+-\d+_\d+-\d+(\.gz)?$")


def count_chunk_reads():
    """Return a list that gains an item for each chunk file that this process reads from now on."""
    reads = []

    def note(event, arguments):
        is_read = event == "open" and isinstance(arguments[0], str) and "r" in (arguments[1] or "")
        if is_read and _CHUNK_FILE.search(arguments[0]) and os.path.exists(arguments[0]):
            reads.append(None)

    sys.addaudithook(note)
    return reads


def group_file():
    """Return the path in /proc of the memory that this process shares with its workers, or None."""
    for path in Path(f"/proc/{os.getpid()}/fd").iterdir():
        with contextlib.suppress(OSError):
            if "jitstash-memory" in os.readlink(path) and path.stat().st_size:
                return path
    return None


def resident_in_group_file():
    """Return its bytes. The chunks' pages are never mapped, so no process's PSS has them."""
    path = group_file()
    return 512 * path.stat().st_blocks if path else 0
