"""A cluster-safe cache for JIT-compiled kernels."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
import time

from . import _attach, _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from . import cloudvolume as cloudvolume
    from ._memory_cache import MemoryCache, memory_limit, memory_usage, set_memory_limit

    _Bytes = bytes | bytearray | memoryview
    _Path = str | os.PathLike[str]

__all__ = [
    "Cache",
    "MemoryCache",
    "cpu_key",
    "enable",
    "memory_limit",
    "memory_usage",
    "set_memory_limit",
    "stats",
]
__version__ = _core.version

_PATHS = ("path", "item of path", "write", "local_dir", "report", "config")
_SUBMODULES = ("cloudvolume", "mpi")


@atexit.register
def _finish() -> None:
    with _attach.guarded("this program"):
        _core.finish()


def _load_on_first_use(name: str) -> object:
    """Every rank reads this file from a shared install, and most need no more."""
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}._memory_cache"), name)
    return globals()[name]


if not TYPE_CHECKING:  # A type checker would accept any name.
    __getattr__ = _load_on_first_use


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_SUBMODULES})


def enable(**settings: _Path | Sequence[_Path] | float | None) -> None:
    """Give this process and its children what `jitstash run` gives them.

    The arguments are the settings, by their TOML names: `enable(path=["/a", "/b"], cache="all")`.
    They override variables and the settings file. A wrong one raises ValueError, and nothing
    changes. Call it before anything is compiled; the framework may already be imported.
    """
    given = [(name, _setting(name, value)) for name, value in settings.items() if value is not None]
    os.environ.update(_core.settings_as_variables(*given))
    hook = _attach.HOOK_DIRECTORY
    search_path = os.environ.get("PYTHONPATH", "")
    if search_path.split(os.pathsep)[0] != hook:
        os.environ["PYTHONPATH"] = hook + os.pathsep + search_path if search_path else hook
    os.environ["JITSTASH_HOOK"] = "1"
    _core.remember_environment()
    if memory := sys.modules.get(f"{__name__}._memory_cache"):
        memory.take_up_settings(with_limit=settings.get("memory_limit") is not None)
    _attach.attach_all()
    if "_JITSTASH_IMPORTS" in os.environ:
        importlib.import_module(f"{__name__}._imports").serve(_core)


def stats() -> dict[str, Any]:
    """Return what this process has done so far, in the form of the `--report` file."""
    import json

    memory = sys.modules.get(f"{__name__}._memory")
    report: dict[str, Any] = json.loads(
        _core.report_so_far(memory.encoded_report() if memory else b"")
    )
    del report["exit_status"]
    return report


def cpu_key() -> str:
    """Return the part of a key for code that is built for this processor, as by -march=native."""
    return _core.cpu_identity


class Cache:
    """A namespace of keys and byte values, kept on the node and shared through the tiers.

    A key is bytes, or text that stands for its UTF-8. It stands for its value for good: put into it
    all that the value depends on. Storage that fails costs a miss, never an exception. Threads and
    forked children may share one Cache.
    """

    __slots__ = ("_handle", "_name")

    def __init__(self, name: str) -> None:
        """Open the namespace `name`, of 1 to 80 bytes. A wrong setting warns, and turns it off."""
        self._name = name
        self._handle = _core.open(_text("name", name))

    def __repr__(self) -> str:
        return f"jitstash.Cache({self._name!r})"

    def __reduce__(self) -> tuple[type[Cache], tuple[str]]:
        return type(self), (self._name,)

    def __contains__(self, key: _Bytes | str) -> bool:
        """Tell whether `get` would find a value. It does not count as a hit."""
        return _core.contains(self._handle, _key(key))

    def get(self, key: _Bytes | str) -> bytes | None:
        """Return the value, or None on a miss."""
        return _core.get(self._handle, key if type(key) is bytes else _key(key))

    def put(self, key: _Bytes | str, value: _Bytes, *, label: str = "") -> None:
        """Store the value, unless the key has one. `label` is for `jitstash ls`."""
        entry = _key(key), _bytes("value", value), _text("label", label)
        _core.put(self._handle, *entry, b"", 0, "tiers", False)

    def get_or_compute(
        self, key: _Bytes | str, compile: Callable[[], _Bytes], *, label: str = ""
    ) -> bytes:
        """Return the value, from the cache or from `compile()`.

        One thread on the node calls `compile` while the others wait. If it raises, nothing is
        stored and the next waiter calls it.
        """
        key, described = _key(key), _text("label", label)
        found = _core.get_or_lock(self._handle, key)
        if isinstance(found, bytes):
            return found
        try:
            start = time.perf_counter()
            value = _bytes("computed value", compile())
            seconds = time.perf_counter() - start
            _core.put(self._handle, key, value, described, b"", seconds, "tiers", True)
        finally:
            _core.unlock(found)
        return value


def _key(key: _Bytes | str) -> bytes:
    if type(key) is bytes:
        return key
    return key.encode(errors="surrogatepass") if isinstance(key, str) else _bytes("key", key)


def _bytes(role: str, data: _Bytes) -> bytes:
    if type(data) is bytes:
        return data
    try:
        return memoryview(data).tobytes()
    except TypeError:
        kinds = "bytes or str" if role == "key" else "bytes"
        problem = f"the {role} must be {kinds}, not {type(data).__name__}; encode it first"
        raise TypeError(problem) from None


def _text(role: str, text: object) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"the {role} must be str, not {type(text).__name__}")
    return _attach.encode(text)


def _setting(name: str, value: object) -> bytes:
    if isinstance(value, (list, tuple)) and name == "path":
        return b":".join(_setting("item of path", part) for part in value)
    if isinstance(value, (list, tuple)) and name in ("trust", "stage"):
        return b",".join(_setting(f"item of {name}", part) for part in value)
    if isinstance(value, (int, float)) and name not in _PATHS:
        return str(value).encode()
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsencode(value)
    raise TypeError(f"{name} must be text or a path, not {type(value).__name__}")
