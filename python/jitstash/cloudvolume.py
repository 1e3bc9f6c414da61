"""A pool of open CloudVolumes."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import os
import pickle
import sys
import threading
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from . import _memory_cache
from .adapters import cloudvolume as _adapter
from .adapters.cloudvolume.chunks import ChunkCache, Volume, digest_of

__all__ = ["open"]


@dataclasses.dataclass(slots=True)
class _Pooled:
    """Holds what CloudVolume read to open a volume, and the chunks that its handles share."""

    pickled: bytes  # Each caller gets a copy, and so keeps the options that it assigns to itself.
    info: str
    source: Volume | None  # It read its info there. This is None if the caller gave one.
    # A local volume's metadata were these just before it was opened.
    files: dict[str, bytes | None]
    chunks: ChunkCache | None = None
    earlier_limit: int = sys.maxsize  # The cache had this limit while the volume had another info.
    used: bool = False

    def is_current(self) -> bool:
        """Return False once another info has been committed, since it would give other voxels."""
        if self.source is not None and self.source.info not in (None, self.info):
            return False
        return all(_content_of(file) == content for file, content in self.files.items())


_pool: collections.OrderedDict[Hashable, _Pooled] = collections.OrderedDict()
_lock = threading.RLock()


def open(path: str | os.PathLike[str], lru_bytes: float | None = None, **options: Any) -> Any:
    """Return a handle like `CloudVolume(path, **options)`, whose settings are the caller's own.

    With no `lru_bytes` it caches no chunk. With them, it shares one cache with the other such
    handles of this path and these options, also in workers. That is on the memory budget, and
    limited to the smallest `lru_bytes` given so far. The pool keeps JITSTASH_MAX_HANDLES
    volumes.
    """
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"the path must be text or a path, not {type(path).__name__}")
    path = _absolute(os.fspath(path))
    limit = None if lru_bytes is None else _checked(lru_bytes)
    key = _key(path, options)
    pooled = _pool.get(key)
    # Only a caller who wants a cache gets metadata that another process may have changed.
    if pooled is not None and (limit is not None or pooled.files) and pooled.is_current():
        pooled.used = True
        volume = pickle.loads(pooled.pickled)
    else:
        files = {file: _content_of(file) for file in _metadata_files(path)}
        volume = _volume_class()(path, **options)
        if not isinstance(lru := _lru_of(volume), ChunkCache):  # There is no cache to share.
            return _volume_class()(path, lru_bytes=limit, **options) if limit else volume
        source = lru.volume if options.get("info") is None else None
        pooled = _admit(key, _Pooled(pickle.dumps(volume), _info_of(volume), source, files))
    if limit is not None:
        with _lock:
            if pooled.chunks is None:
                identity = digest_of(_in_order(key), pooled.info)
                place = volume.image.lru.volume.path
                pooled.chunks = ChunkCache.open(place, min(limit, pooled.earlier_limit), identity)
            elif limit < pooled.chunks.size:
                pooled.chunks.lower_limit(limit)
        vars(volume.image)["lru"] = pooled.chunks  # An assignment would give it a cache of its own.
    return volume


def _admit(key: Hashable, new: _Pooled) -> _Pooled:
    """Evict by second chance, so that a hit only sets a flag."""
    most = _memory_cache.max_handles()
    with _lock:
        if (known := _pool.pop(key, None)) and (old := known.chunks) is not None:
            new.chunks, new.earlier_limit = old if known.info == new.info else None, old.size
        if new.source is not None:
            new.source.info = new.info
        while len(_pool) >= most:
            oldest_key, oldest = next(iter(_pool.items()))
            if oldest.used:
                oldest.used = False
                _pool.move_to_end(oldest_key)
            elif (chunks := _pool.pop(oldest_key).chunks) is not None:
                chunks.clear()
        _pool[key] = new
        return new


def _checked(lru_bytes: Any) -> int:
    if not (isinstance(lru_bytes, float) or hasattr(lru_bytes, "__index__")):
        raise TypeError(f"lru_bytes must be a number of bytes, not {type(lru_bytes).__name__}")
    if not lru_bytes >= 0:
        raise ValueError(f"lru_bytes must be 0 or more, not {lru_bytes}")
    return int(min(lru_bytes, sys.maxsize))


def _metadata_files(path: str) -> list[str]:
    """Return none for a remote volume, where reading them is what makes opening it slow."""
    local = path.removeprefix("precomputed://").removeprefix("file://")
    names = () if "://" in local or "|" in local else ("info", "provenance")
    return [os.path.join(os.path.expanduser(local), name) for name in names]


def _content_of(file: str) -> bytes | None:
    try:
        return Path(file).read_bytes()
    except OSError:
        return None


def _info_of(volume: Any) -> str:
    from cloudvolume.lib import jsonify

    return str(jsonify(volume.info, sort_keys=True))


def _lru_of(volume: Any) -> Any:
    return getattr(volume.image, "lru", None)  # Zarr and N5 volumes have none.


def _key(path: str, options: dict[str, Any]) -> Hashable:
    defaults = _defaults()
    given = ((name, _frozen(name, value)) for name, value in options.items())
    changed = frozenset(option for option in given if option not in defaults)
    return path.rstrip("/"), changed


def _in_order(key: object) -> object:
    """Return the key in a form whose repr is the same in every process."""
    if isinstance(key, frozenset):
        return sorted(repr(_in_order(item)) for item in key)
    return tuple(map(_in_order, key)) if isinstance(key, tuple) else key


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
