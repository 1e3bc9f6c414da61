"""Gives each framework a build directory that only this process builds in.

No other process can then hold its locks, or see a file in it that is half written.
"""

from __future__ import annotations

import atexit
import os
import shutil
import sysconfig
from typing import NamedTuple

from ..common.store import Store, store_for

_VARIABLE = "_JITSTASH_BUILDS"  # src/config/frameworks/builds.toml points it at the node.
_STANDS_FOR_DIRECTORY = "\0"


class Place(NamedTuple):
    """A directory for builds. Its path differs in each process, so no key may hold it."""

    path: str
    namespace: str

    @property
    def store(self) -> Store:
        return store_for(self.namespace)

    def holds(self, path: str) -> bool:
        return os.path.join(path, "").startswith(self.path + "/")

    def hide(self, text: str) -> str:
        return text.replace(self.path, _STANDS_FOR_DIRECTORY)

    def show(self, text: str) -> str:
        return text.replace(_STANDS_FOR_DIRECTORY, self.path)


_places: dict[tuple[str, int], Place] = {}  # The keys are the framework and the process.
_forked: set[None] = set()
os.register_at_fork(before=lambda: _forked.add(None))


def directory_for(framework: str, version: str = "", *, lasts: bool = False) -> str | None:
    """Return the framework's directory, or None if the node has no room for one that runs code.

    It ends with the process, or if it `lasts` with the run.
    """
    if (key := (framework, os.getpid())) not in _places:
        if not (parent := os.environ.get(_VARIABLE)):
            return None
        os.makedirs(parent, 0o700, exist_ok=True)
        path = os.path.join(os.path.realpath(parent), os.urandom(8).hex())
        abi = sysconfig.get_config_var("SOABI").replace("-linux-gnu", "")
        namespace = "-".join(filter(None, (framework, version, abi, "k1")))
        if _places.setdefault(key, Place(path, namespace)).path == path and not lasts:
            atexit.register(_remove, path)
    os.makedirs(_places[key].path, 0o700, exist_ok=True)
    return _places[key].path


def holding(path: str | os.PathLike[str]) -> Place | None:
    """Return the place in which the path lies, or None if it is not one of ours."""
    return next((one for one in [*_places.values()] if one.holds(os.path.abspath(path))), None)


def is_in_any(path: str) -> bool:
    """Tell whether the path, which may come from hide(), lies in a place of ours."""
    return path.startswith((_STANDS_FOR_DIRECTORY, *(one.path for one in [*_places.values()])))


def _remove(path: str) -> None:
    """The run's end would do it, but a run may start thousands of programs. A fork may need it."""
    if not _forked:
        shutil.rmtree(path, ignore_errors=True)
