"""Caches in memory, under one budget for a process and its workers."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, ItemsView, Iterator, MutableMapping, ValuesView
from typing import Any

from . import _attach, _core, _memory

_Sizer = Callable[[Any], float]

_named: weakref.WeakValueDictionary[str, MemoryCache] = weakref.WeakValueDictionary()
_naming = threading.RLock()


class MemoryCache(_memory.Mapping, MutableMapping[Any, Any]):
    """A mapping that evicts to stay within its own limit, and within the budget of all caches.

    Opening a name again gives the same cache, with the smallest limit given, for as long as anyone
    refers to it. A cache with no name is nobody else's. `getsizeof(value)` replaces the measuring
    of entries. Threads and forked children may share a cache, and a pickle holds no entries.

    `nbytes` is what the entries count for. `hits` and `misses` count `[]` and `get`.
    """

    __slots__ = ("__weakref__", "_getsizeof", "_name")
    __module__ = "jitstash"

    _getsizeof: _Sizer | None
    _name: str | None

    def __new__(
        cls, name: str | None = None, limit: float | None = None, getsizeof: _Sizer | None = None
    ) -> MemoryCache:
        if not (name is None or isinstance(name, str)):
            raise TypeError(f"the name must be str, not {type(name).__name__}")
        if not (getsizeof is None or callable(getsizeof)):
            raise TypeError(f"getsizeof must be a function, not {type(getsizeof).__name__}")
        share_counters()
        with _naming:
            if (cache := None if name is None else _named.get(name)) is None:
                cache = super().__new__(cls, getsizeof, _attach.encode(name or ""))
                cache._name, cache._getsizeof = name, getsizeof
            if name is not None:
                _named[name] = cache
        if limit is not None:
            cache._lower_limit(limit)
        return cache

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def limit(self) -> int | None:
        """The most bytes that this cache may hold. None leaves it to the budget, and 0 is off."""
        return None if self._limit == sys.maxsize else self._limit

    @limit.setter
    def limit(self, limit: float | None) -> None:
        self.resize(limit)

    def resize(self, limit: float | None) -> None:
        """Raise or lower the limit, and keep what fits."""
        self._resize(sys.maxsize if limit is None else limit)

    # Any thread can evict at any time, so these go over what was there when they were called.

    def __iter__(self) -> Iterator[Any]:
        return iter(self._snapshot()[::2])

    def items(self) -> ItemsView[Any, Any]:
        entries = self._snapshot()
        return dict(zip(entries[::2], entries[1::2], strict=True)).items()

    def values(self) -> ValuesView[Any]:
        return dict(enumerate(self._snapshot()[1::2])).values()

    def __reduce__(self) -> tuple[type[MemoryCache], tuple[object, ...]]:
        return type(self), (self._name, self.limit, self._getsizeof)

    def __repr__(self) -> str:
        return (
            f"<jitstash.MemoryCache {self._name!r}: {len(self)} entries, {self.nbytes} bytes, "
            f"limit {self.limit}>"
        )


MemoryCache._adopt_get()


def set_memory_limit(limit: float | str) -> None:
    """Set the budget of this process and its workers: bytes, or text such as "2 GiB" or "10%"."""
    if isinstance(limit, str):
        if not limit.strip():
            raise ValueError("the limit is empty; write 500M, 2 GiB or 25%")
        limit, _ = _memory.read_settings(os.fsencode(limit))
    _memory.set_budget(limit)


def memory_limit() -> int:
    """Return the budget that this process and its workers split, in bytes."""
    return _memory.budget()


def memory_usage() -> int:
    """Return the bytes in this process's memory caches, with its part of the shared chunks."""
    return _memory.usage()


@functools.cache
def max_handles() -> int:
    return _memory.read_settings(b"")[1]


@functools.cache
def share_counters() -> None:
    """Put the counters where the run's report finds them."""
    with _attach.guarded("the memory caches"):
        if directory := _core.memory_directory():
            _memory.share_counters(directory + b"/python-")


def take_up_settings(*, with_limit: bool) -> None:
    """Read the settings again, after `enable()` has changed the variables."""
    max_handles.cache_clear()
    if share_counters.cache_info().currsize:
        share_counters.__wrapped__()
    if with_limit:
        _memory.set_budget(_memory.read_settings(b"")[0])


def _after_fork_in_child() -> None:
    global _naming
    _naming = threading.RLock()
    _memory.after_fork_in_child()


os.register_at_fork(
    before=_memory.before_fork,
    after_in_parent=_memory.after_fork_in_parent,
    after_in_child=_after_fork_in_child,
)
atexit.register(_memory.stop_watching)
atexit.register(_memory.save_counters)
