"""Lets CloudVolume run with no usable home. Its credentials are still read from there."""

from __future__ import annotations

import contextlib
import contextvars
import importlib
import os
import sys
import uuid
from collections.abc import Iterator
from typing import Any, BinaryIO

from ..._attach import after_import, around_import, attaching
from ..common import patching

_LOCKS = "_JITSTASH_CLOUDFILES_LOCKS"  # src/config/frameworks/cloudfiles.toml declares it.

_is_locked = contextvars.ContextVar("cloudfiles", default=False)
_guard = attaching("cloudfiles", "it needs a home that it can write to", hides_compiles=False)


def attach() -> None:
    around_import("cloudvolume.secrets", _making_no_directory)
    after_import("cloudfiles.cloudfiles", _move_locks, _guard)


@contextlib.contextmanager
def _making_no_directory() -> Iterator[None]:
    """The module makes an empty ~/.cloudvolume, and fails where that cannot be done."""
    library = stock = None
    with _guard:
        library = importlib.import_module("cloudvolume.lib")
        stock = library.mkdir
    if library is None or stock is None:
        yield
        return
    vars(library)["mkdir"] = lambda path: path
    try:
        yield
    finally:
        for module in filter(None, (library, sys.modules.get("cloudvolume.secrets"))):
            vars(module)["mkdir"] = stock


def _move_locks() -> None:
    files: Any = sys.modules["cloudfiles.cloudfiles"]
    interfaces: Any = sys.modules["cloudfiles.interfaces"]
    is_chosen = files.CLOUD_FILES_LOCK_DIR or os.environ.get("CLOUD_FILES_DIR")
    if is_chosen or not (directory := os.environ.get(_LOCKS)):
        return
    stock = interfaces.FileInterface.io_with_lock

    def io_with_lock(self: Any, *arguments: Any, **named: Any) -> Any:
        token = _is_locked.set(bool(self.locking))
        try:
            return stock(self, *arguments, **named)
        finally:
            _is_locked.reset(token)

    patching.replace((interfaces.FileInterface, "io_with_lock", io_with_lock))
    files.CLOUD_FILES_LOCK_DIR, interfaces.open = directory, _open


def _open(path: str, mode: str = "r", *more: Any, **named: Any) -> Any:
    """Make a locked write to the disk cache atomic, since other nodes do not see the lock."""
    if mode == "wb" and _is_locked.get() and not (more or named):
        return _replacing(path)
    return open(path, mode, *more, **named)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    temporary = os.path.join(os.path.dirname(path), f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "wb") as file:
            yield file
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
