"""Importing this patches CloudVolume's precomputed images, which graphene volumes use too."""

from __future__ import annotations

import copyreg
import functools
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from cloudfiles.paths import normalize
from cloudvolume.datasource.precomputed.image import PrecomputedImageSource, rx, tx
from cloudvolume.datasource.precomputed.image.common import chunknames
from cloudvolume.datasource.precomputed.metadata import PrecomputedMetadata
from cloudvolume.lib import Bbox, Vec, jsonify
from cloudvolume.lru import LRU

from ..._attach import HOOK_DIRECTORY
from ..._memory_cache import memory_limit
from ..common import patching
from . import forms
from .chunks import ChunkCache, Original, Reading, Volume, WriteThrough, digest_of

_Arguments = dict[str, Any]
_Around = Callable[[Callable[[], Any], _Arguments], Any]
_MOST_CHUNKS_NAMED = 50_000  # A larger write outdates its whole scale.
_ORIGINAL = "jitstash_original"  # An LRU from a pickle has this attribute.


def _place(cloudpath: str) -> str:
    """Return one name for the spellings of a volume's path."""
    protocol, _, path = normalize(cloudpath).partition("://")
    if format_first := re.fullmatch(r"(\w+)://(.*)", path):
        protocol, path = format_first.groups()
    return f"{protocol}://{os.path.realpath(path) if protocol == 'file' else path.rstrip('/')}"


def _get_lru(image: Any) -> Any:
    """A handle can be older than the patch, or come from a pickle."""
    if isinstance(lru := vars(image)["lru"], LRU):
        if original := vars(lru).get(_ORIGINAL):
            vars(image)["lru"] = ChunkCache.copy_of(
                _place(image.meta.cloudpath), Original(*original)
            )
        else:
            _set_lru(image, lru)
    return vars(image)["lru"]


def _set_lru(image: Any, lru: Any) -> None:
    # Keys do not name the volume, so no two handles get one cache, even if the program says so.
    is_chunk_cache = isinstance(lru, (LRU, ChunkCache)) and lru.size_in_bytes
    if is_chunk_cache and not (isinstance(lru, ChunkCache) and lru is vars(image).get("lru")):
        lru = ChunkCache.open(_place(image.meta.cloudpath), lru.size)
    vars(image)["lru"] = lru


def _reduce(cache: ChunkCache) -> tuple[Any, ...]:
    """Where the hook will patch the reader, the pickle needs no jitstash to be read."""
    state = {_ORIGINAL: tuple(cache.original())}
    if HOOK_DIRECTORY not in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        return _empty_lru, (cache.size,), state
    # The reader may be on another machine and have no budget, so there must be a limit.
    return LRU, (memory_limit() if cache.size == sys.maxsize else cache.size, True), state


def _empty_lru(size: int) -> Any:
    """Unpickling it imports this module."""
    return LRU(size, size_in_bytes=True)


def _variant_of(given: _Arguments) -> bytes:
    """Return a digest of all that shapes the bytes which this read or write would cache."""
    meta, disk, encoding = given["meta"], given["cache"], given.get("lru_encoding")
    return digest_of(
        given["lru"].volume.path,
        meta.cloudpath,
        # Each process has mem:// volumes of its own.
        os.getpid() if meta.path.protocol == "mem" else None,
        (meta.info["data_type"], meta.info["num_channels"], meta.scale(given["mip"])),
        (meta.config.secrets, given.get("secrets") or meta.config.secrets),
        disk.path if disk.enabled else None,
        encoding,
        # These two shape only a decoded chunk.
        None if encoding == "same" else (given.get("fill_missing"), given.get("background_color")),
    )


def _read(call: Callable[[], Any], given: _Arguments, *, sharded: bool) -> Any:
    if isinstance(cache := given["lru"], ChunkCache):
        if not cache.size:
            given["lru"] = LRU(0, size_in_bytes=True)
            return call()
        variant = _variant_of(given)
        # CloudVolume would cache a label's mask as the chunk, and renumber a cached array.
        alters = given.get("label") is not None or bool(given.get("renumber"))
        if alters:
            given["lru_encoding"] = "same"
        fills = bool(given.get("fill_missing"))
        scale = given["meta"].key(given["mip"]) if sharded else None
        given["lru"] = Reading(cache, variant, scale, encoded_only=alters, fills_missing=fills)
    return call()


def _chunks_in(meta: Any, bbox: Any, mip: int) -> list[bytes]:
    bounds, size = meta.bounds(mip), meta.chunk_size(mip)
    whole = Bbox.clamp(bbox.expand_to_chunk_size(size, offset=meta.voxel_offset(mip)), bounds)
    names = chunknames(whole, bounds, meta.key(mip), size, protocol=meta.path.protocol)
    if whole.volume() // int(size.rectVolume()) > _MOST_CHUNKS_NAMED:
        return [forms.whole_scale(meta.key(mip))]
    return [forms.name_of(name) for name in names]


def _volume_of(meta: Any, lru: object = None) -> Volume:
    return lru.volume if isinstance(lru, ChunkCache) else Volume.at(_place(meta.cloudpath))


def _write_chunks(call: Callable[[], Any], given: _Arguments) -> Any:
    meta, lru, corner = given["meta"], given["lru"], Vec(*given["offset"])[:3]
    bbox = Bbox(corner, corner + Vec(*(*given["image"].shape, 1, 1)[:3]))
    through = None
    if isinstance(lru, ChunkCache):
        through = given["lru"] = WriteThrough(lru, _variant_of(given), meta.encoding(given["mip"]))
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
    with _volume_of(image.meta, image.lru).writing(
        [forms.whole_scale(image.meta.key(given["mip"]))]
    ):
        return call()


def _transfer(call: Callable[[], Any], given: _Arguments) -> Any:
    with Volume.at(_place(given["cloudpath"])).writing([forms.WHOLE_VOLUME]):
        return call()


def _write_info(call: Callable[[], Any], given: _Arguments) -> Any:
    meta = given["self"]
    volume = _volume_of(meta)
    with volume.writing([forms.WHOLE_VOLUME]):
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
    (rx, "download", "meta cache mip lru lru_encoding", _read_chunks),
    (rx, "unique_unsharded", "meta cache mip lru", _read_chunks),
    (rx, "download_sharded", "meta cache mip lru lru_encoding", _read_shards),
    (rx, "unique_sharded", "meta cache mip lru", _read_shards),
    (tx, "upload", "meta cache lru image offset mip", _write_chunks),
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
