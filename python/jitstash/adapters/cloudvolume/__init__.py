"""Puts the chunk cache of every CloudVolume on the memory budget."""

import importlib
import sys

from ... import _attach
from . import home


def attach() -> None:
    home.attach()
    _attach.after_import("cloudvolume", patch)


def patch() -> None:
    """It may be called again, and from any thread: the import system applies the patches once."""
    try:
        importlib.import_module(f"{__name__}.patches")
    except Exception as error:
        version = getattr(sys.modules["cloudvolume"], "__version__", "of unknown version")
        _attach.warn(
            "adapter cloudvolume",
            f"cannot attach to cloudvolume {version} ({type(error).__name__}: {error}); its chunk "
            "caches are not on the memory budget. Upgrade jitstash, or use a version that its "
            "documentation lists.",
        )
