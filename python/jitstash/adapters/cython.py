"""Shares the modules that cython.inline and cython.compile build."""

from __future__ import annotations

import inspect
import os
import sys
from typing import Any

from .._attach import after_import, guarded, is_users_directory
from .builds import cython_translations, place


class _Directory(os.PathLike[str]):
    """Is made only when something is built. Cython's default serves if the node has no room."""

    def __init__(self, default: str) -> None:
        self._default = default

    def __fspath__(self) -> str:
        with guarded("cython"):
            return place.directory_for("cython") or self._default
        return self._default


def attach() -> None:
    after_import("Cython.Build.Inline", _patch)


def _patch() -> None:
    if is_users_directory(os.environ.get("CYTHON_CACHE_DIR")):
        return
    # It reads its caller's variables from the stack, so no wrapper may stand between the two.
    function: Any = sys.modules["Cython.Build.Inline"].cython_inline
    parameters = inspect.signature(function).parameters
    defaults = {
        name: one.default for name, one in parameters.items() if one.default is not one.empty
    }
    defaults["lib_dir"] = _Directory(defaults["lib_dir"])
    function.__defaults__ = tuple(defaults.values())
    cython_translations.share()
