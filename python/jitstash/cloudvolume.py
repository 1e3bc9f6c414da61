"""A pool of open CloudVolumes."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import os
import sys
import threading
from collections.abc import Hashable, Mapping
from typing import Any

from . import _memory_cache
from .adapters import cloudvolume as _adapter
from .adapters.cloudvolume.chunks import ChunkCache, Volume

__all__ = ["open"]


@dataclasses.dataclass(slots=True)
class _Pooled:
    volume: Any
    mip: int
    source: Volume | None = None  # Where the handle read its info.
    info_seen: str | None = None
    used: bool = False

    def is_current(self) -> bool:
        """Not if its mip was set, or another info committed: it would give other voxels."""
        if self.source is not None and (info := self.source.info) is not self.info_seen:
            from cloudvolume.lib import jsonify

            if info != jsonify(self.volume.info, sort_keys=True):
                return False
            self.info_seen = info
        return bool(self.volume.mip == self.mip)


_pool: collections.OrderedDict[Hashable, _Pooled] = collections.OrderedDict()
_lock = threading.RLock()


def open(path: str | os.PathLike[str], lru_bytes: float | None = None, **options: Any) -> Any:
    """Return `CloudVolume(path, **options)`: the same handle for the same path and options.

    Its chunk cache is on the memory budget, and limited to the smallest `lru_bytes` given so far.
    The pool keeps JITSTASH_MAX_HANDLES handles.
    """
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"the path must be text or a path, not {type(path).__name__}")
    path = _absolute(os.fspath(path))
    limit = sys.maxsize if lru_bytes is None else _checked(lru_bytes)
    key = _key(path, options)
    pooled = _pool.get(key)
    if pooled is not None and pooled.is_current():
        pooled.used = True
    else:
        if pooled is not None and (lru := _lru_of(pooled.volume)) is not None:
            limit = min(limit, lru.size)
        volume = _volume_class()(path, lru_bytes=0 if lru_bytes is None else limit, **options)
        new = _Pooled(volume, volume.mip)
        if isinstance(lru := _lru_of(volume), ChunkCache):  # Only the budget makes no limit safe.
            lru.resize(limit)
            if options.get("info") is None:
                new.source, new.info_seen = lru.volume, lru.volume.info
        pooled = _admit(key, new)
    if lru_bytes is not None and (lru := _lru_of(pooled.volume)) is not None:
        with _lock:
            if limit < lru.size:
                lru.resize(limit)
    return pooled.volume


def _admit(key: Hashable, new: _Pooled) -> _Pooled:
    """Evict by second chance, so that a hit only sets a flag."""
    most = _memory_cache.max_handles()
    with _lock:
        known = _pool.get(key)
        if known is not None and known.is_current():
            return known  # Another thread was faster.
        _pool.pop(key, None)
        while len(_pool) >= most:
            oldest_key, oldest = next(iter(_pool.items()))
            if oldest.used:
                oldest.used = False
                _pool.move_to_end(oldest_key)
            elif (lru := _lru_of(_pool.pop(oldest_key).volume)) is not None:
                lru.clear()
        _pool[key] = new
        return new


def _checked(lru_bytes: Any) -> int:
    if not (isinstance(lru_bytes, float) or hasattr(lru_bytes, "__index__")):
        raise TypeError(f"lru_bytes must be a number of bytes, not {type(lru_bytes).__name__}")
    if not lru_bytes >= 0:
        raise ValueError(f"lru_bytes must be 0 or more, not {lru_bytes}")
    return int(min(lru_bytes, sys.maxsize))


def _lru_of(volume: Any) -> Any:
    return getattr(volume.image, "lru", None)  # Zarr and N5 volumes have none.


def _key(path: str, options: dict[str, Any]) -> Hashable:
    defaults = _defaults()
    given = ((name, _frozen(name, value)) for name, value in options.items())
    changed = frozenset(option for option in given if option not in defaults)
    return path.rstrip("/"), changed


def _absolute(path: str) -> str:
    """CloudVolume remembers what a relative path meant, also past a change of directory."""
    scheme, file, local = path.rpartition("file://")
    if local.startswith(("/", "~")) or "://" in local:
        return path
    return scheme + file + os.path.abspath(local)


def _frozen(name: str, value: Any) -> Hashable:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(name, item)) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return tuple(_frozen(name, item) for item in value)
    if not isinstance(value, Hashable):
        raise TypeError(f"{name} holds a {type(value).__name__}, which the pool cannot compare")
    return isinstance(value, bool), value  # parallel=True is not parallel=1.


@functools.cache
def _defaults() -> frozenset[tuple[str, Hashable]]:
    parameters = inspect.signature(_volume_class().__new__).parameters
    return frozenset((name, _frozen(name, one.default)) for name, one in parameters.items())


@functools.cache
def _volume_class() -> Any:
    try:
        from cloudvolume import CloudVolume
    except ModuleNotFoundError as error:
        if error.name != "cloudvolume":
            raise
        problem = "jitstash.cloudvolume needs CloudVolume; run: pip install cloud-volume"
        raise ModuleNotFoundError(problem, name=error.name) from None
    _adapter.patch()
    return CloudVolume


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
