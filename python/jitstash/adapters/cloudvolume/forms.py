"""Turns CloudVolume's keys and chunks into bytes for shared memory, and back."""

from __future__ import annotations

import posixpath
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..._attach import encode

# An unsharded chunk's key is its file name, which starts with the scale's. CloudVolume's key for a
# sharded one is a bare Morton code, and ours is (scale, code).
Key = Hashable
Chunk = tuple[str, Any]  # A chunk is its encoding, with bytes, an array or None.

WHOLE_VOLUME = b""


def whole_scale(scale: str) -> bytes:
    return encode(posixpath.join(scale, ""))


def name_of(key: Key) -> bytes:
    if isinstance(key, tuple):
        return whole_scale(key[0]) + b"#%d" % key[1]
    return encode(str(key))


def key_of(name: bytes) -> Key:
    scale, mark, code = name.decode().rpartition("/#")
    return (scale, int(code)) if mark else code


def pack(chunk: Chunk) -> tuple[bytes, bytes] | None:
    """Return the chunk's form and bytes, or None if it is nothing that CloudVolume stores."""
    encoding, content = chunk
    if content is None:
        return encode(f"none {encoding}"), b""
    if isinstance(content, (bytes, bytearray, memoryview)):
        return encode(f"bytes {encoding}"), bytes(content)
    if isinstance(content, np.ndarray) and content.dtype.kind in "biufc":
        shape = " ".join(map(str, content.shape))
        return encode(f"array {encoding} {content.dtype.str} {shape}"), content.tobytes(order="F")
    return None


def unpack(form: bytes, content: Any) -> Chunk:
    kind, encoding, *rest = form.decode().split()
    if kind == "array":
        shape = [int(extent) for extent in rest[1:]]
        return encoding, np.frombuffer(content, rest[0]).reshape(shape, order="F")
    return encoding, content if kind == "bytes" else None
