"""Makes one entry of the files of a build, so that a hit brings all of them or none."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Mapping
from pathlib import Path


def pack(files: Mapping[str, str | Path]) -> bytes:
    """Return an entry that holds each file's content under its name."""
    return pickle.dumps({name: Path(path).read_bytes() for name, path in files.items()}, protocol=4)


def unpack(entry: bytes, directory: str) -> dict[str, str]:
    """Write the entry's files into the directory, and return their paths by name."""
    return {
        name: restore(directory, name, content) for name, content in pickle.loads(entry).items()
    }


def restore(directory: str, name: str, content: bytes) -> str:
    """Give a file this content in one step, and return its path.

    The file is written beside the directory first, so the directory never holds an unfinished one.
    """
    path = Path(directory, name)
    if not (path.exists() and path.read_bytes() == content):
        unfinished = Path(directory).with_name(f".{uuid.uuid4().hex}")
        unfinished.write_bytes(content)
        unfinished.replace(path)
    return str(path)
