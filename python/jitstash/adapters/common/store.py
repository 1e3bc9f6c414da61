"""Gives adapters their namespaces. Whatever fails costs a miss, never an exception."""

from __future__ import annotations

import contextlib
import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, cast

from ... import _core
from ..._attach import encode, guarded, stores
from .notes import lines_of
from .privacy import Reach


class Store:
    def __init__(self, namespace: str) -> None:
        self.guard = guarded(namespace.partition("-")[0])
        self._handle, self.mode = None, "none"
        with self.guard:
            self._handle, self.mode = _core.open(encode(namespace)), _core.cache_mode()

    def get(self, key: bytes) -> bytes | None:
        """Return the value, or None. It never waits for a compile."""
        return cast("bytes | None", self._call("get", key))

    @property
    def is_agreed(self) -> bool:
        """Tell whether every rank has the same entries, from `preload` or `broadcast`."""
        return bool(self._call("is_agreed"))

    def get_agreed(self, key: bytes) -> bytes | None:
        """Return the value from those entries alone, so that all ranks hit or miss alike."""
        return cast("bytes | None", self._call("get_agreed", key))

    def get_or_lock(self, key: bytes) -> AbstractContextManager[bytes | None]:
        """Give the value, or else None while the node's other processes wait for the key."""
        return self._value_or_lock("get_or_lock", key)

    def peek_or_lock(self, key: bytes) -> AbstractContextManager[bytes | None]:
        """Do the same for a value that has yet to pass a check, and so is no hit yet."""
        return self._value_or_lock("peek_or_lock", key)

    def count_hit(self, key: bytes) -> None:
        """Record that a value from peek_or_lock() has served."""
        self._call("count_hit", key)

    def note_unmarked(self, label: str, seconds: float) -> None:
        """Record a compile that only `--cache all` would store."""
        self._call("note_unmarked", encode(label), seconds)

    def put(
        self,
        key: bytes,
        value: bytes,
        label: str,
        seconds: float,
        *,
        notes: Mapping[str, object] | None = None,
        reach: Reach = Reach.TIERS,
    ) -> None:
        """Store what took `seconds` to compile.

        `label` names the kernel, and stays the same when its source changes. `notes` are the
        key's ingredients by topic, from which `jitstash explain` tells two entries of one label
        apart. It knows the topics "cpu", "gpu", "version", "options", "source" and "source NAME",
        which are kept as hashes, and those of `notes.py`, which it can show.
        """
        encoded = encode(label), encode(lines_of(notes or {}))
        self._call("put", key, value, *encoded, seconds, reach.name.lower(), True)

    def decline(self, key: bytes, reason: str = "", label: str = "", seconds: float = 0) -> None:
        """Record a compile that cannot be stored, or with no reason one that failed.

        Until the job ends, nobody waits for the key, so ranks compile it side by side.
        """
        self._call("decline", key, encode(reason), encode(label), seconds)

    @contextlib.contextmanager
    def switched_off(self, label: str) -> Iterator[None]:
        """Record the compile within, for which the framework's own switch forbids caching."""
        start = time.perf_counter()
        yield
        if self.mode != "none":
            self.decline(b"", "its framework's cache is off", label, time.perf_counter() - start)

    def _call(self, function: str, *arguments: object) -> Any:
        """Return what the core's function does, or None if it fails."""
        with self.guard:
            if self._handle is not None:
                return getattr(_core, function)(self._handle, *arguments)
        return None

    @contextlib.contextmanager
    def _value_or_lock(self, function: str, key: bytes) -> Iterator[Any]:
        found = self._call(function, key)
        if found is None or isinstance(found, bytes):
            yield found
            return
        try:
            yield None
        finally:
            with self.guard:
                _core.unlock(found)


def store_for(namespace: str) -> Store:
    """Return the namespace under the present settings. Ask at each use: enable() changes them.

    Name it "<framework>-<its version>-k<N>", and raise N only to correct an unsound key.
    """
    if (store := stores.get(namespace)) is None:
        store = stores[namespace] = Store(namespace)
    return store


def key_of(*parts: object) -> bytes:
    return hashlib.sha256(encode(repr(parts))).hexdigest().encode()


def fetch(store: Store, key: bytes, *, lockstep: bool) -> bytes | None:
    """Look the key up. With `lockstep` its compile waits for other ranks, so all must hit alike."""
    if not lockstep:
        return store.get(key)
    return store.get_agreed(key) if store.is_agreed else None
