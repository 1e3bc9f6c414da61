"""The questions that a compiler has asked of the system, and their answers now.

To answer starts no process. A path is relative to the build's working directory, as the compiler
has named it.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
from typing import NamedTuple

from ... import _core
from ..common import hardware
from .lookup import Unknown
from .place import Place, is_in_any

_LARGE_BINARY = 2**20
_SYSROOT = f"{os.uname().machine}-conda-linux-gnu"
# Users' projects also lie below /usr, and a project may be its own virtual environment.
_INSTALLED = (
    "/usr/local/cuda",
    *(
        f"{form}/{part}/".replace("//", "/")
        for prefix in (sys.base_prefix, "/usr", "/usr/local", "/")
        for form in (prefix, os.path.realpath(prefix))
        for part in ("bin", "include", "lib", "lib64", "libexec", "share", "targets", _SYSROOT)
    ),
)


class Questions(NamedTuple):
    files: list[str]  # Their contents count.
    binaries: list[str]  # These are programs and shared libraries.
    names: dict[str, list[str]]  # What each of these names is in its directory counts.
    directories: list[str]  # These were searched, and where they lead counts.
    programs: list[str]  # These were looked for on PATH.
    variables: list[str]
    hardware: list[str]
    # A file that still has the stamp need not be read again for its digest.
    known: dict[str, tuple[bytes, str]]


def is_installed(path: str) -> bool:
    path = os.path.normpath(path)
    if path.startswith(_INSTALLED) or "/site-packages/" in path or "/dist-packages/" in path:
        return not is_in_any(path)  # A build repeats its source's path within its own directory.
    return False


class Answers:
    """Answers for one moment. It reads a file or directory of the user's once."""

    def __init__(self, place: Place, directory: str) -> None:
        self._place, self._directory = place, directory
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._digests: dict[str, str] = {}

    def to(self, fields: tuple[object, ...]) -> dict[tuple[str, str], object]:
        """Return the answers by kind and subject. `fields` are those of Questions."""
        asked = Questions._make(fields)
        # The listings come first, since on NFS they bring the files' attributes along.
        found: dict[tuple[str, str], object] = {
            ("names", directory): [self.kind_of(directory, name) for name in names]
            for directory, names in asked.names.items()
        }
        found |= {("file", path): self.digest(path, asked.known.get(path)) for path in asked.files}
        found |= {("binary", path): self._binary(path) for path in asked.binaries}
        found |= {("directory", path): self._destination(path) for path in asked.directories}
        found |= {("program", name): self._on_path(name) for name in asked.programs}
        found |= {("variable", name): os.environ.get(name) for name in asked.variables}
        return found | {("hardware", name): getattr(hardware, name)() for name in asked.hardware}

    def path_of(self, path: str) -> str:
        return os.path.join(self._directory, self._place.show(path))

    def kind_of(self, directory: str, name: str) -> str:
        """Return "file" or "directory", and a link's destination, or "" for anything else."""
        if name in (".", ".."):
            return "directory"
        if directory not in self._listings:
            path = self.path_of(directory)
            stamp = is_installed(path) and _core.stamp_of(path)
            self._listings[directory] = (
                _list(path, stamp) if stamp else _list.__wrapped__(path, b"")
            )
        entry = self._listings[directory].get(name)
        if f"{name}.gch" in self._listings[directory]:
            raise Unknown("it may use a precompiled header")
        if entry is None:
            return ""
        if not entry.is_symlink():
            return "directory" if entry.is_dir() else "file"
        real = os.path.realpath(entry.path)
        kind = "directory" if os.path.isdir(real) else "file" * os.path.exists(real)
        return kind and f"{kind} {self._place.hide(real)}"

    def digest(self, path: str, known: tuple[bytes, str] | None = None) -> str:
        """Return a digest of the file, or "" if the path names none."""
        if path not in self._digests:
            self._digests[path] = self._read(self.path_of(path), known)
        return self._digests[path]

    def _read(self, path: str, known: tuple[bytes, str] | None) -> str:
        # Only an open shows at once what another node has written, so the user's files are read.
        if is_installed(path) and (stamp := _core.stamp_of(path)):
            return known[1] if known and known[0] == stamp else _digest(path, stamp, b"")
        own_path = os.fsencode(self._place.path) if self._place.holds(path) else b""
        return _digest.__wrapped__(path, b"", own_path)

    def _binary(self, path: str) -> object:
        with contextlib.suppress(OSError):
            status = os.stat(self.path_of(path))
            real = os.path.realpath(self.path_of(path))
            if status.st_size > _LARGE_BINARY and (is_installed(real) or ".so" in real):
                return real, status.st_size, int(status.st_mtime)
        return self.digest(path)

    def _destination(self, path: str) -> object:
        if not os.path.isdir(self.path_of(path)):
            return None
        return not os.path.isabs(path) or self._place.hide(os.path.realpath(path))

    def _on_path(self, name: str) -> object:
        """A wrapper may run the next program of its own name, so all of them count."""
        return [self._binary(path) for path in all_on_path(name, self._directory)]


def all_on_path(name: str, directory: str) -> list[str]:
    paths = [name] if "/" in name else [os.path.join(one, name) for one in os.get_exec_path()]
    paths = [os.path.join(directory, path) for path in paths]
    found = (path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))
    return list(dict.fromkeys(map(os.path.realpath, found)))


@functools.lru_cache(2048)
def _list(path: str, _stamp: bytes) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(path) as entries:
            return {entry.name: entry for entry in entries}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except PermissionError:
        if os.access(path, os.X_OK):
            raise Unknown("the compiler searches a directory that cannot be listed") from None
        return {}


@functools.lru_cache(16384)
def _digest(path: str, _stamp: bytes, left_out: bytes) -> str:
    if not os.path.isfile(path):
        return ""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        if left_out:
            digest.update(file.read().replace(left_out, b"\0"))
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
