"""Identifies the files and programs that a compile reads, without starting a process."""

from __future__ import annotations

import functools
import hashlib
import os
import shutil
import time
from pathlib import Path

# Within one tick of a file system's clock, a second edit leaves the times as they were.
_SETTLING_SECONDS = 3


def version_of(path: str) -> tuple[int, ...] | None:
    """Return what changes whenever the file does, or None if it is too new for that to hold."""
    status = os.stat(path)
    if time.time() - status.st_ctime < _SETTLING_SECONDS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def content_digest(path: str) -> str:
    """Return a digest of the file, or "" if the path names none."""
    if not os.path.isfile(path):
        return ""
    version = version_of(path)
    return _digest(path, version) if version else _digest.__wrapped__(path, ())


@functools.cache
def tree_digest(directory: str, suffix: str) -> str:
    """Return a digest of a framework's files with this suffix. They are read once per process."""
    paths = sorted(map(str, Path(directory).rglob(f"*{suffix}")))
    found = [(os.path.relpath(path, directory), _digest(path, ())) for path in paths]
    return hashlib.sha256(ascii(found).encode()).hexdigest()


def program_identity(command: str) -> tuple[object, ...]:
    """Return what is the same for one installed program on every node."""
    if (path := shutil.which(command)) is None:
        return (command,)
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, int(status.st_mtime)


@functools.lru_cache(4096)
def _digest(path: str, _version: tuple[int, ...]) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
