"""Makes jitstash the manager of Triton's cache."""

from __future__ import annotations

import functools

from ..._attach import after_import, is_imported


def attach() -> None:
    after_import("triton", functools.partial(_patch, has_just_run=not is_imported("triton")))


def _patch(*, has_just_run: bool) -> None:
    from . import back_end, manager

    back_end.watch(has_just_run=has_just_run)
    manager.install()
