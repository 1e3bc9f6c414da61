"""Makes jitstash the manager of Triton's cache."""

from __future__ import annotations

from ..._attach import after_import


def attach() -> None:
    after_import("triton", _patch)


def _patch() -> None:
    from . import manager

    manager.install()
