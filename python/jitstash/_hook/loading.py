"""Loads the package for the import hook.

The build puts this text into sitecustomize.py. So it costs no rank a file, and only a program that
uses jitstash compiles it. Like _imports.py, it imports only what every Python has loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# A free-threaded Python needs an extension of its own.
_SUFFIX = __import__("_imp").extension_suffixes()[0] if "t" in sys.abiflags else ".abi3.so"


def find(name: str) -> "Any":
    """Return a spec from this install, with no directory listed and no bytecode written."""
    stem = os.path.join(_PACKAGE, *name.split(".")[1:])
    for file in (stem + ".py", stem + "/__init__.py", stem + _SUFFIX):
        if os.path.isfile(file):
            spec = sys.modules["_frozen_importlib_external"].spec_from_file_location(name, file)
            if file.endswith(".py"):
                _read_through_node(spec.loader)
            return spec
    return None


def attach() -> "Any":
    """Return the module jitstash._attach, or None."""
    try:
        return __import__("jitstash._attach")._attach
    except Exception as error:  # This happens in a container with an older C library.
        _warn(error)
        return None


def serve_imports() -> None:
    try:
        _alone("jitstash._imports").serve(_alone("jitstash._core"))
    except Exception as error:
        if "subinterpreters" not in str(error):  # One that is isolated imports as usual.
            _warn(error)


def _read_through_node(loader: "Any") -> None:
    from_node, from_install = _alone("jitstash._core").read_own_file, loader.get_data
    loader.get_data = lambda path: from_node(path) or from_install(path)
    loader.set_data = lambda *_, **__: None


def _alone(name: str) -> "Any":
    """Import a module without its package."""
    return sys.modules.get(name) or sys.modules["_frozen_importlib"]._load(find(name))


def _warn(error: Exception) -> None:
    if os.environ.get("SLURM_LOCALID", "0") == "0":
        sys.stderr.write(f"jitstash: cannot load ({error}); nothing is cached.\n")
