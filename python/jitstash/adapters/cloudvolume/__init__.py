"""Puts the chunk cache of every CloudVolume on the memory budget."""

import importlib

from ..._attach import after_import, attaching
from . import home

_guard = attaching(
    "cloudvolume", "its chunk caches are not on the memory budget", hides_compiles=False
)


def attach() -> None:
    home.attach()
    after_import("cloudvolume", patch)


def patch() -> None:
    """It may be called again, and from any thread: the import system applies the patches once."""
    with _guard:
        importlib.import_module(f"{__name__}.patches")
