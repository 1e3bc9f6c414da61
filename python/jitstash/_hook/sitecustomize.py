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
_loading = {"__file__": __file__}  # type: dict[str, Any]


def _load(function):
    # type: (str) -> Any
    if function not in _loading:
        exec(r"""@LOADING@""", _loading)  # The build puts loading.py here.
    return _loading[function]


class _JitstashFinder:
    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name in _watched:
            attach = _load("attach")()
            return attach and attach.finder.find_spec(name, path, target)
        return _load("find")(name) if name.partition(".")[0] == "jitstash" else None


def _publish_for_workers():
    # type: () -> None
    attach = (_forked or "multiprocessing.util" in sys.modules) and _load("attach")()
    if attach:  # Workers run no exit handlers.
        attach.publish_for_workers()


_is_cpython = sys.version_info >= (3, 10) and sys.implementation.name == "cpython"
if _is_cpython and ("t" not in sys.abiflags or _load("find")("jitstash._core")):
    sys.meta_path.insert(0, _JitstashFinder())
    os.register_at_fork(before=lambda: _forked.add(1))
    atexit.register(_publish_for_workers)
    if (os.environ.get("JITSTASH_IMPORTS") or os.environ.get("_JITSTASH_IMPORTS", "off")) != "off":
        _load("serve_imports")()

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
