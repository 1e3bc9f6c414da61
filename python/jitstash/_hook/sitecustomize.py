"""The import hook. Every Python under jitstash compiles and runs this file, so it stays short.

PYTHONPATH also reaches Python 2, so the syntax is one that all versions read.
"""

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_here = os.path.dirname(__file__)
_frameworks = "@WATCHED_MODULES@ "  # The build fills this in from src/config/frameworks.
_watched = set((_frameworks + os.environ.get("_JITSTASH_MODULES", "")).split())
_forked = set()  # type: set[int]


def _load():
    # type: () -> Any
    try:
        return __import__("jitstash._attach")._attach
    except Exception as error:  # This happens in a container with an older C library.
        if os.environ.get("SLURM_LOCALID", "0") == "0":
            sys.stderr.write("jitstash: cannot load (%s); nothing is cached.\n" % error)
        return None


class _JitstashFinder:
    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name in _watched:
            attach = _load()
            return attach and attach.finder.find_spec(name, path, target)
        if name.partition(".")[0] != "jitstash":
            return None
        # The package comes from this install, with no directory listed and no bytecode written.
        from importlib.util import spec_from_file_location

        stem = os.path.join(os.path.dirname(_here), *name.split(".")[1:])
        for file in (stem + ".py", stem + "/__init__.py", stem + _suffix):
            if os.path.isfile(file):
                spec = spec_from_file_location(name, file)  # type: Any
                spec.loader.set_data = lambda *_, **__: None
                return spec
        return None


def _publish_for_workers():
    # type: () -> None
    attach = (_forked or "multiprocessing.util" in sys.modules) and _load()
    if attach:  # Workers run no exit handlers.
        attach.publish_for_workers()


_suffix = ".abi3.so"
_is_served = sys.version_info >= (3, 10) and sys.implementation.name == "cpython"
if _is_served and "t" in sys.abiflags:  # A free-threaded Python needs an extension of its own.
    _suffix = __import__("_imp").extension_suffixes()[0]
    _is_served = os.path.isfile(os.path.join(os.path.dirname(_here), "_core" + _suffix))
if _is_served:
    sys.meta_path.insert(0, _JitstashFinder())
    os.register_at_fork(before=lambda: _forked.add(1))
    atexit.register(_publish_for_workers)

# This file leaves the path, and runs the sitecustomize that it hides.
sys.path[:] = [_entry for _entry in sys.path if _entry != _here]
_self = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as _error:
    if getattr(_error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _self)
