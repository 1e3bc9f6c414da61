"""Puts jitstash in the place of Numba's cache. docs/numba.md says what is cached, and why."""

from __future__ import annotations

import os
import sys

from ..._attach import after_import, is_imported


def attach() -> None:
    # Numba reads its variables at import, and keeps its own cache if the patches fail.
    if config := sys.modules.get("numba.core.config"):
        vars(config)["CACHE_DIR"] = os.environ.get("NUMBA_CACHE_DIR", "")
    is_late = is_imported("numba")
    after_import("numba", lambda: _patch(is_late=is_late))


def _patch(*, is_late: bool) -> None:
    from . import patches

    patches.apply(is_late=is_late)
