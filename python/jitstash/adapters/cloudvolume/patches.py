"""Importing this patches CloudVolume's precomputed images, which graphene volumes use too."""

from __future__ import annotations

import copyreg
import functools
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from cloudfiles.paths import normalize
from cloudvolume.datasource.precomputed.image import PrecomputedImageSource, rx, tx
from cloudvolume.datasource.precomputed.image.common import chunknames
from cloudvolume.datasource.precomputed.metadata import PrecomputedMetadata
from cloudvolume.lib import Bbox, Vec, jsonify
from cloudvolume.lru import LRU

from ..._attach import HOOK_DIRECTORY
from ..._memory_cache import MemoryCache, memory_limit
from ..common import patching
from .chunks import ChunkCache, Key, Reading, Volume, WriteThrough

_Arguments = dict[str, Any]
_Outdated = Callable[[MemoryCache], Iterable[Key]]
_Around = Callable[[Callable[[], Any], _Arguments], Any]


def _place(cloudpath: str) -> str:
    """Return one name for the spellings of a volume's path."""
    protocol, _, path = normalize(cloudpath).partition("://")
    if format_first := re.fullmatch(r"(\w+)://(.*)", path):
        protocol, path = format_first.groups()
    return f"{protocol}://{os.path.realpath(path) if protocol == 'file' else path.rstrip('/')}"


def _get_lru(image: Any) -> Any:
    """A handle can be older than the patch, or come from a pickle."""
    if isinstance(vars(image)["lru"], LRU):
        _set_lru(image, vars(image)["lru"])
    return vars(image)["lru"]


def _set_lru(image: Any, lru: Any) -> None:
    # Keys do not name the volume, so no two handles get one cache, even if the program says so.
    is_chunk_cache = isinstance(lru, (LRU, ChunkCache)) and lru.size_in_bytes
    if is_chunk_cache and not (isinstance(lru, ChunkCache) and lru is vars(image).get("lru")):
        lru = ChunkCache(_place(image.meta.cloudpath), lru.size)
    vars(image)["lru"] = lru


def _reduce(view: ChunkCache) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Where the hook will patch the reader, leave out of the pickle that jitstash made it."""
    is_hooked = HOOK_DIRECTORY in os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if not is_hooked:
        return _empty_lru, (view.size,)
    # The reader may be on another machine and have no budget, so there must be a limit.
    return LRU, (memory_limit() if view.cache.limit is None else view.size, True)


def _empty_lru(size: int) -> Any:
    """Unpickling it imports this module."""
    return LRU(size, size_in_bytes=True)


def _read(call: Callable[[], Any], given: _Arguments, *, sharded: bool) -> Any:
    if isinstance(given["lru"], ChunkCache):
        # CloudVolume would cache a label's mask as the chunk, and renumber a cached array.
        alters = given.get("label") is not None or bool(given.get("renumber"))
        if alters:
            given["lru_encoding"] = "same"
        # After a parallel read, it caches what this handle has filled in as if that were a chunk.
        fills_in = given.get("fill_missing") and given.get("parallel", 1) != 1
        stores = not (fills_in and given["lru"].is_shared)
        scale = given["meta"].key(given["mip"]) if sharded else None
        given["lru"] = Reading(given["lru"], scale, encoded_only=alters, stores=stores)
    return call()


def _chunks_in(meta: Any, bbox: Any, mip: int) -> _Outdated:
    bounds, size = meta.bounds(mip), meta.chunk_size(mip)
    whole = Bbox.clamp(bbox.expand_to_chunk_size(size, offset=meta.voxel_offset(mip)), bounds)
    names = chunknames(whole, bounds, meta.key(mip), size, protocol=meta.path.protocol)
    listed = functools.cache(lambda: list(names))  # Only if some cache holds anything.
    return lambda _: listed()


def _chunks_of_scale(scale: str) -> _Outdated:
    def is_of_scale(key: Key) -> bool:
        return key[0] == scale if isinstance(key, tuple) else str(key).startswith(f"{scale}/")

    return lambda cache: filter(is_of_scale, cache)


def _volume_of(meta: Any, lru: object = None) -> Volume:
    return lru.volume if isinstance(lru, ChunkCache) else Volume.at(_place(meta.cloudpath))


def _write_chunks(call: Callable[[], Any], given: _Arguments) -> Any:
    meta, lru, corner = given["meta"], given["lru"], Vec(*given["offset"])[:3]
    bbox = Bbox(corner, corner + Vec(*(*given["image"].shape, 1, 1)[:3]))
    through = None
    if isinstance(lru, ChunkCache):
        through = given["lru"] = WriteThrough(lru)
    with _volume_of(meta, lru).writing(_chunks_in(meta, bbox, given["mip"]), through):
        return call()


def _delete(image: Any, bbox: Any, mip: int | None = None) -> Any:
    """The original's decorator hides its signature."""
    level = image.config.mip if mip is None else mip
    box = bbox.convert_units("vx", image.meta.resolution(level)) if isinstance(bbox, Bbox) else bbox
    box = Bbox.create(box, image.meta.bounds(level), bounded=True)
    with _volume_of(image.meta, image.lru).writing(_chunks_in(image.meta, box, level)):
        return _stock_delete(image, bbox, mip)


def _write_in_scale(call: Callable[[], Any], given: _Arguments) -> Any:
    """A shard is replaced whole, also its chunks outside the box that was written."""
    image = given["self"]
    with _volume_of(image.meta, image.lru).writing(_chunks_of_scale(image.meta.key(given["mip"]))):
        return call()


def _transfer(call: Callable[[], Any], given: _Arguments) -> Any:
    with Volume.at(_place(given["cloudpath"])).writing(iter):
        return call()


def _write_info(call: Callable[[], Any], given: _Arguments) -> Any:
    meta = given["self"]
    volume = _volume_of(meta)
    with volume.writing(iter):
        result = call()
        volume.info = jsonify(meta.info, sort_keys=True)
    return result


def _patch_by_names(owner: Any, name: str, needs: str, around: _Around) -> patching.Patch:
    """`around` gets the arguments by name, and may change them before it makes the call."""
    original = getattr(owner, name)
    positional = list(patching.signature_with(original, needs).parameters)
    required = set(needs.split())

    @functools.wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(positional, arguments, strict=False), **keywords)
        if len(given) < len(arguments) + len(keywords) or not given.keys() >= required:
            return original(*arguments, **keywords)  # A wrong call gets Python's own error.
        return around(lambda: original(**given), given)

    return owner, name, wrapper


_stock_delete = PrecomputedImageSource.delete
_read_chunks = functools.partial(_read, sharded=False)
_read_shards = functools.partial(_read, sharded=True)
_PATCHES: tuple[tuple[Any, str, str, _Around], ...] = (
    (rx, "download", "meta mip lru lru_encoding", _read_chunks),
    (rx, "unique_unsharded", "meta mip lru", _read_chunks),
    (rx, "download_sharded", "meta mip lru lru_encoding", _read_shards),
    (rx, "unique_sharded", "meta mip lru", _read_shards),
    (tx, "upload", "meta lru image offset mip", _write_chunks),
    (PrecomputedImageSource, "_upload_shard", "self mip", _write_in_scale),
    (PrecomputedImageSource, "delete_all", "self mip", _write_in_scale),
    (PrecomputedImageSource, "transfer_to", "self cloudpath", _transfer),
    (PrecomputedMetadata, "commit_info", "self", _write_info),
)


def _apply() -> None:
    patching.replace(*(_patch_by_names(*row) for row in _PATCHES))
    PrecomputedImageSource.delete = _delete
    PrecomputedImageSource.lru = property(_get_lru, _set_lru)
    copyreg.pickle(ChunkCache, _reduce)


_apply()
