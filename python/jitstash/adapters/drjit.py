"""Moves the cache of Dr.Jit before 1.5, which reads only HOME, and only while it is imported."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._attach import around_import, guarded, is_imported, warn

_VARIABLE = "DRJIT_CACHE_DIR"


def attach() -> None:
    if is_imported("drjit"):
        warn(
            "adapter drjit",
            "Dr.Jit chose its cache directory when it was imported; its kernels are not shared. "
            "Call jitstash.enable() before importing drjit or mitsuba.",
            hides_compiles=True,
        )
    around_import("drjit", _moving_home)


@contextlib.contextmanager
def _moving_home() -> Iterator[None]:
    # The version shows only afterwards; a newer one does not look at HOME.
    home = None
    with guarded("drjit"):
        home = _usable_directory()
    if home is None:
        yield
        return
    os.putenv("HOME", home)  # Only the C library sees this; os.environ keeps the real one.
    try:
        yield
        with guarded("drjit"):
            _wait_for_start(sys.modules["drjit"])
    finally:
        if "HOME" in os.environ:
            os.putenv("HOME", os.environ["HOME"])
        else:
            os.unsetenv("HOME")


def _usable_directory() -> str | None:
    """Return a directory in which Dr.Jit can have `.drjit`. It aborts if it cannot make that."""
    directory = os.environ.get(_VARIABLE, "")
    if _VARIABLE not in _core.node_variables():  # The user chose it.
        return directory if os.path.isdir(directory) and os.access(directory, os.W_OK) else None
    try:
        os.makedirs(os.path.join(directory, ".drjit"), exist_ok=True)
    except OSError:
        return None
    return directory


def _wait_for_start(drjit: Any) -> None:
    """Wait for the thread that reads HOME. Any question about a backend does."""
    version = [int(part) for part in re.findall(r"\d+", getattr(drjit, "__version__", ""))[:2]]
    if version < [1, 5] and hasattr(drjit, "has_backend"):
        drjit.has_backend(drjit.JitBackend.LLVM)
