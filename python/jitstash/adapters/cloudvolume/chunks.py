"""Replaces a handle's `lru` by a view of the chunks that a process shares with its workers."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
import weakref
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ... import _memory
from ..._attach import encode
from ..._memory_cache import share_counters
from . import forms
from .forms import Chunk, Key

_volumes: weakref.WeakValueDictionary[str, Volume] = weakref.WeakValueDictionary()
_OWN = b""  # This variant stands for any that a handle has stored itself.


def digest_of(*parts: object) -> bytes:
    return hashlib.sha256(encode(repr(parts))).digest()


class Volume:
    """Stands for one place on storage, whose chunks a write outdates for all handles."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.number = int.from_bytes(digest_of(path)[:8], "little")
        self.info: str | None = None  # This is the latest that this process has committed, as JSON.

    @classmethod
    def at(cls, path: str) -> Volume:
        return _volumes.setdefault(path, cls(path))

    def outdate(self, names: list[bytes], since: int = 0) -> tuple[int, bool]:
        return _memory.outdate_chunks(self.number, names, since)

    @contextlib.contextmanager
    def writing(self, names: list[bytes], through: WriteThrough | None = None) -> Iterator[None]:
        """Drop the chunks before a write, and again after it.

        What the write has passed `through` its handle is stored if it succeeds undisturbed.
        """
        start, _ = self.outdate(names)
        try:
            yield
        finally:
            end, undisturbed = self.outdate(names, start)
        if through is not None and undisturbed:
            through.store(start + 1, end + 1)


class Original(NamedTuple):
    """Holds what a copy of a handle has in common with it. A pickle has it as a plain tuple."""

    group: int
    identity: bytes
    opened: int
    limit: float
    opener: int


class ChunkCache:
    """Offers the chunks of one handle, or of pooled handles, as a `cloudvolume.lru.LRU`.

    It lists and counts those that this process has stored through it, or for the pool any member.
    """

    size_in_bytes = True

    def __init__(self, path: str, original: Original) -> None:
        share_counters()
        self.volume = Volume.at(path)
        self._original = original
        self.chunks = _memory.open_chunks(self.volume.number, encode(path), *original[1:])

    @classmethod
    def open(cls, path: str, size: float, pooled_as: bytes | None = None) -> ChunkCache:
        """Return the cache of a new handle. All members that give one `pooled_as` get the same."""
        opener = 0 if pooled_as else os.getpid()
        now = time.monotonic_ns()
        cache = cls(
            path, Original(_memory.chunk_group(), pooled_as or os.urandom(32), now, size, opener)
        )
        if pooled_as:
            _memory.join_pool(cache.chunks, size, True)
        if _memory.chunk_settings(cache.chunks)[0] == now:
            weakref.finalize(cache, _close, cache.chunks, os.getpid()).atexit = False
        return cache

    @classmethod
    def copy_of(cls, path: str, original: Original) -> ChunkCache:
        # The clock of another group may be another machine's.
        if original.group != _memory.chunk_group():
            return cls.open(path, original.limit)
        return cls(path, original)

    def original(self) -> Original:
        opened, limit = _memory.chunk_settings(self.chunks)
        return self._original._replace(opened=opened, limit=limit)

    @property
    def size(self) -> int:
        """Return the limit."""
        return _memory.chunk_settings(self.chunks)[1]

    @size.setter
    def size(self, size: float) -> None:
        self.resize(size)

    @property
    def nbytes(self) -> int:
        return _memory.chunk_holdings(self.chunks)[0] if self.size else 0

    def resize(self, new_size: float) -> None:
        _memory.resize_chunks(self.chunks, new_size)

    def lower_limit(self, size: float) -> None:
        """Give a pooled cache this limit, unless any member has given a lower one."""
        _memory.join_pool(self.chunks, size, False)

    def clear(self) -> None:
        _memory.clear_chunks(self.chunks, False)

    def is_oversized(self) -> bool:
        return self.nbytes > self.size

    def keys(self) -> Collection[Key]:
        return dict.fromkeys(map(forms.key_of, _memory.chunk_keys(self.chunks))).keys()

    def values(self) -> Collection[Chunk]:
        return [chunk for _, chunk in self.items()]

    def items(self) -> Collection[tuple[Key, Chunk]]:
        found = ((key, self.find(_OWN, key)) for key in self.keys())
        return [(key, one[0]) for key, one in found if one is not None]

    def find(self, variant: bytes, key: Key) -> tuple[Chunk, int] | None:
        """Return the chunk, and when its read from storage began."""
        found = _memory.get_chunk(self.chunks, variant, forms.name_of(key))
        return None if found is None else (forms.unpack(*found[:2]), found[2])

    def store(self, variant: bytes, key: Key, chunk: Chunk, read_began: int, valid_at: int) -> None:
        if self.size and (packed := forms.pack(chunk)):
            _memory.put_chunk(
                self.chunks, variant, forms.name_of(key), *packed, read_began, valid_at
            )

    def get(self, key: Key, default: object = None) -> Any:
        if (found := self.find(_OWN, key)) is None and default is None:
            raise KeyError(key)
        return default if found is None else found[0]

    def set(self, key: Key, val: Chunk) -> None:
        """Store a chunk that only this handle gets, since it is not from storage."""
        now = time.monotonic_ns()
        self.store(_OWN, key, val, now, now)

    def delete(self, key: Key) -> tuple[Key, Chunk]:
        try:
            return key, self.get(key)
        finally:
            self.volume.outdate([forms.name_of(key)])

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
        return _memory.has_chunk(self.chunks, _OWN, forms.name_of(key))

    def __len__(self) -> int:
        return _memory.chunk_holdings(self.chunks)[1] if self.size else 0

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys())

    def __enter__(self) -> None:
        """`with lru:` has no lock to take: a cache cannot be held still while others evict."""

    def __exit__(self, *exception: object) -> None:
        return

    def __repr__(self) -> str:
        return f"<jitstash chunks of {self.volume.path}: {self.nbytes} of {self.size} bytes>"


def _close(chunks: _memory.Chunks, opener: int) -> None:
    """The chunks go with the original handle, and not with a forked copy."""
    if os.getpid() == opener and _memory.chunk_settings(chunks)[1] > 0:
        _memory.clear_chunks(chunks, True)


class Reading:
    """Serves as the `lru` of one read at one scale.

    `variant` stands for all that shapes the bytes. `scale` is given for a sharded one. With
    `encoded_only`, decoded arrays count as absent. Unless it `fills_missing`, so do missing chunks,
    which another handle may have stored.
    """

    def __init__(
        self,
        cache: ChunkCache,
        variant: bytes,
        scale: str | None,
        *,
        encoded_only: bool,
        fills_missing: bool,
    ) -> None:
        self.size = cache.size
        self._cache, self._variant = cache, variant
        self._scale, self._encoded_only = scale, encoded_only
        self._fills_missing, self._stores = fills_missing, True
        self._began = time.monotonic_ns()
        # CloudVolume may store a hit again in another encoding, and that makes it no newer.
        self._read_began: dict[Key, int] = {}
        self._promised: dict[Key, Chunk] = {}

    def __contains__(self, key: Key) -> bool:
        if self._scale is None:
            return _memory.has_chunk(self._cache.chunks, self._variant, forms.name_of(key))
        # The sharded code goes on to index with no `try`, and any member can evict in between.
        with contextlib.suppress(KeyError):
            self._promised[key] = self[key]
        return key in self._promised

    def __getitem__(self, key: Key) -> Chunk:
        if key in self._promised:
            return self._promised.pop(key)
        found = self._cache.find(self._variant, self._own(key))
        if found is None or not self._can_use(*found[0]):
            raise KeyError(key)
        chunk, self._read_began[key] = found
        return chunk

    def __setitem__(self, key: Key, chunk: Chunk) -> None:
        if self._stores and (began := self._read_began.get(key, self._began)):
            self._cache.store(self._variant, self._own(key), chunk, began, began)

    def pop(self, key: Key, default: object) -> None:
        """A parallel read does this, and then goes to storage.

        What it stores afterwards is cut from its result, which it may have masked or filled in.
        """
        self._cache.volume.outdate([forms.name_of(self._own(key))])
        self._stores = False

    def _can_use(self, encoding: str, content: Any) -> bool:
        if content is None or len(content) == 0:
            return self._fills_missing
        return not (self._encoded_only and encoding == "numpy")

    def _own(self, key: Any) -> Key:
        return key if self._scale is None else (self._scale, int(key))


class WriteThrough:
    """Serves as the `lru` of one unsharded write, and keeps its chunks until that has ended."""

    def __init__(self, cache: ChunkCache, variant: bytes, encoding: str) -> None:
        self._cache, self._variant, self._encoding = cache, variant, encoding
        self._room = min(
            cache.size, _memory.budget() // 8
        )  # They are outside the budget meanwhile.
        self._written: dict[Key, Chunk] = {}

    def __setitem__(self, key: Key, chunk: Chunk) -> None:
        # In another encoding, a chunk may not be what a read from storage would give.
        if (
            chunk[0] == self._encoding
            and isinstance(chunk[1], bytes)
            and len(chunk[1]) <= self._room
        ):
            self._room -= len(chunk[1])
            self._written[key] = chunk

    def pop(self, key: Key, default: object) -> None:
        self._written.pop(key, default)

    def store(self, began: int, ended: int) -> None:
        while self._written:
            self._cache.store(self._variant, *self._written.popitem(), began, ended)
