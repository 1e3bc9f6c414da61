"""Puts jitstash in the place of Numba's cache. docs/numba.md says what is cached, and why."""

from __future__ import annotations

import os
import sys

from ..._attach import after_import


def attach() -> None:
    # Numba reads its variables at import, and keeps its own cache if the patches fail.
    if config := sys.modules.get("numba.core.config"):
        vars(config)["CACHE_DIR"] = os.environ.get("NUMBA_CACHE_DIR", "")
    after_import("numba", _patch)


def _patch() -> None:
    from . import patches

    patches.apply()
