"""Shares the modules that Cython's pyximport builds."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from .._attach import after_import, guarded
from .builds import cython_translations, place
from .common import patching


def attach() -> None:
    after_import("pyximport.pyximport", _patch)


def _patch() -> None:
    importer: Any = sys.modules["pyximport.pyximport"]
    patching.expect(importer, "build_module", "name pyxfilename pyxbuild_dir inplace ...")
    patching.replace(patching.around(importer, "build_module", _build_module))
    cython_translations.share()


def _build_module(
    stock: Callable[..., str],
    name: str,
    pyxfilename: str,
    pyxbuild_dir: str | None = None,
    inplace: bool = False,
    *more: Any,
    **named: Any,
) -> str:
    with guarded("pyximport"):
        if pyxbuild_dir == os.path.expanduser("~/.pyxbld") and not inplace:
            pyxbuild_dir = place.directory_for("pyximport") or pyxbuild_dir
    return stock(name, pyxfilename, pyxbuild_dir, inplace, *more, **named)
