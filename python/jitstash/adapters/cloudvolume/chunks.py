"""Replaces a handle's `lru`, and gives each read and write its own view of it."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any

from ..._memory_cache import MemoryCache

# An unsharded chunk's key is its file name, which starts with the scale's. CloudVolume's key for a
# sharded one is a bare Morton code, and ours is (scale, code).
Key = Hashable
Chunk = tuple[str, Any]  # A chunk is its encoding, with bytes, an array or None.

_volumes: weakref.WeakValueDictionary[str, Volume] = weakref.WeakValueDictionary()
_lock = threading.RLock()  # It guards all volumes, and is never held during I/O.


class Volume:
    """Tracks the handles that this process has on one path, whose chunks a write outdates."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.views: weakref.WeakSet[ChunkCache] = weakref.WeakSet()
        self.writes = 0  # This counts the start and the end of each.
        self.fills = 0  # This counts the chunks that reads have stored.
        self.info: str | None = None  # This is the latest that this process has committed, as JSON.

    @staticmethod
    def at(path: str) -> Volume:
        with _lock:
            return _volumes.setdefault(path, Volume(path))

    @contextlib.contextmanager
    def writing(
        self,
        outdated: Callable[[MemoryCache], Iterable[Key]],
        through: WriteThrough | None = None,
    ) -> Iterator[None]:
        """Drop the `outdated` keys of each cache, before a write and again after it.

        What the write itself stored, `through` its handle, stays if it succeeds undisturbed.
        """
        with _lock:
            self._drop(outdated)
            at_start = self.writes, self.fills
        succeeded = False
        try:
            yield
            succeeded = True
        finally:
            with _lock:
                undisturbed = (self.writes, self.fills) == at_start
                self._drop(outdated, through if succeeded and undisturbed else None)

    def _drop(
        self, outdated: Callable[[MemoryCache], Iterable[Key]], but: WriteThrough | None = None
    ) -> None:
        self.writes += 1
        for cache in [view.cache for view in self.views if view.cache]:
            kept: Collection[Key] = but.stored if but and cache is but.cache else ()
            for key in outdated(cache):
                if key not in kept:
                    cache.pop(key, None)


class ChunkCache:
    """Offers the chunks of one handle, or of pooled handles, as a `cloudvolume.lru.LRU`."""

    size_in_bytes = True

    def __init__(self, path: str, size: float, *, is_shared: bool = False) -> None:
        self.cache = MemoryCache._titled(path)
        self.cache.resize(size)
        self.is_shared = is_shared
        self.volume = Volume.at(path)
        with _lock:
            self.volume.views.add(self)

    @property
    def size(self) -> int:
        """Return the limit."""
        return self.cache._limit

    @size.setter
    def size(self, size: float) -> None:
        self.resize(size)

    @property
    def nbytes(self) -> int:
        return self.cache.nbytes

    def resize(self, new_size: float) -> None:
        self.cache.resize(new_size)

    def clear(self) -> None:
        self.cache.clear()

    def is_oversized(self) -> bool:
        return self.nbytes > self.size

    def keys(self) -> Collection[Key]:
        return self.cache.keys()

    def values(self) -> Collection[Chunk]:
        return self.cache.values()

    def items(self) -> Collection[tuple[Key, Chunk]]:
        return self.cache.items()

    def get(self, key: Key, default: object = None) -> Any:
        return self.cache[key] if default is None else self.cache.get(key, default)

    def set(self, key: Key, val: Chunk) -> None:
        self.cache[key] = val

    def delete(self, key: Key) -> tuple[Key, Chunk]:
        return key, self.cache.pop(key)

    def pop(self, key: Key, *default: object) -> object:
        try:
            return self.delete(key)
        except KeyError:
            if default:
                return default[0]
            raise

    __getitem__ = get
    __setitem__ = set
    __delitem__ = delete

    def __contains__(self, key: Key) -> bool:
        return key in self.cache

    def __len__(self) -> int:
        return len(self.cache)

    def __iter__(self) -> Iterator[Key]:
        return iter(self.cache)

    def __enter__(self) -> None:
        """`with lru:` has no lock to take: a cache cannot be held still while others evict."""

    def __exit__(self, *exception: object) -> None:
        return

    def __repr__(self) -> str:
        return f"<jitstash chunks of {self.volume.path}: {self.nbytes} of {self.size} bytes>"


class Reading:
    """Serves as the `lru` of one read at one scale.

    `scale` is given for a sharded one. With `encoded_only`, decoded arrays count as absent.
    Unless it `stores`, the cache gains nothing.
    """

    def __init__(
        self, view: ChunkCache, scale: str | None, *, encoded_only: bool, stores: bool
    ) -> None:
        self.size = view.size
        self._cache, self._volume = view.cache, view.volume
        self._scale, self._encoded_only = scale, encoded_only
        self._stores = stores
        self._writes_at_start = view.volume.writes
        self._promised: dict[Key, Chunk] = {}

    def __contains__(self, key: Key) -> bool:
        if self._scale is None:
            return key in self._cache
        # The sharded code goes on to index with no `try`, and any thread can evict in between.
        with contextlib.suppress(KeyError):
            self._promised[key] = self[key]
        return key in self._promised

    def __getitem__(self, key: Key) -> Chunk:
        if key in self._promised:
            return self._promised.pop(key)
        chunk: Chunk = self._cache[self._own(key)]
        if self._encoded_only and chunk[0] == "numpy":
            raise KeyError(key)
        return chunk

    def __setitem__(self, key: Key, chunk: Chunk) -> None:
        with _lock:
            # After a write has begun, the chunk may be from before it.
            if self._stores and self._volume.writes == self._writes_at_start:
                self._volume.fills += 1
                self._cache[self._own(key)] = chunk

    def pop(self, key: Key, default: object) -> None:
        self._cache.pop(self._own(key), default)

    def _own(self, key: Any) -> Key:
        return key if self._scale is None else (self._scale, int(key))


class WriteThrough:
    """Serves as the `lru` of one unsharded write."""

    def __init__(self, view: ChunkCache) -> None:
        self.cache, self._is_shared = view.cache, view.is_shared
        self.stored: set[Key] = set()

    def __setitem__(self, key: Key, chunk: Chunk) -> None:
        if not self._is_shared:  # With a lossy encoding, it is not what other callers would read.
            self.stored.add(key)
            self.cache[key] = chunk

    def pop(self, key: Key, default: object) -> None:
        self.cache.pop(key, default)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
