"""A namespace as adapters use it. Storage that fails costs a miss, never an exception."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from .. import _core
from .._attach import encode, stores
from .privacy import Reach

_NOTES = "\0notes\0"  # As in src/pack/record.h.
_OFFERS = {Reach.TIERS: _core.offer, Reach.OWNER: _core.offer_to_owner, Reach.NODE: _core.keep}


class Store:
    def __init__(self, namespace: str) -> None:
        self._handle = _core.open(encode(namespace))
        self.mode = _core.cache_mode()

    def get(self, key: bytes) -> bytes | None:
        """Return the value, or None. It never waits for a compile."""
        return _core.get(self._handle, key)

    @property
    def is_agreed(self) -> bool:
        """Whether every rank has confirmed one snapshot, from `preload` or `broadcast`."""
        return _core.is_agreed(self._handle)

    def get_agreed(self, key: bytes) -> bytes | None:
        """Return the value from that snapshot alone, so that all ranks hit or miss alike."""
        return _core.get_agreed(self._handle, key)

    def get_or_take_turn(self, key: bytes) -> AbstractContextManager[bytes | None]:
        """Give the value, or else None while the node's other processes wait for the key."""
        return _value_or_turn(_core.get_or_take_turn, self._handle, key)

    def peek_or_take_turn(self, key: bytes) -> AbstractContextManager[tuple[bytes, float] | None]:
        """The same, for a value that has yet to pass a check. It comes with its compile time."""
        return _value_or_turn(_core.peek_or_take_turn, self._handle, key)

    def count_hit(self, key: bytes, seconds: float) -> None:
        """Record that a value from peek_or_take_turn() has served."""
        _core.count_hit(self._handle, key, seconds)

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
        apart. It knows the topics "cpu", "gpu", "version", "options", "source" and "source NAME".
        """
        lines = (f"{topic}\t{_short(content)}" for topic, content in (notes or {}).items())
        described = label + _NOTES + "\n".join(lines) if notes else label
        _OFFERS[reach](self._handle, key, value, encode(described), seconds)

    def decline(self, key: bytes, reason: str = "", label: str = "", seconds: float = 0) -> None:
        """Record a compile that cannot be stored, or with no reason one that failed.

        Until the job ends, nobody waits for the key, so ranks compile it side by side.
        """
        _core.decline(self._handle, key, encode(reason), encode(label), seconds)


def store_for(namespace: str) -> Store:
    """Return the namespace under the present settings. Ask at each use: enable() changes them.

    Name it "<framework>-<its version>-k<N>", and raise N only to correct an unsound key.
    """
    if (store := stores.get(namespace)) is None:
        store = stores[namespace] = Store(namespace)
    return store


@contextlib.contextmanager
def _value_or_turn(look_up: Callable[..., Any], handle: _core.Handle, key: bytes) -> Iterator[Any]:
    found = look_up(handle, key)
    if isinstance(found, (bytes, tuple)):
        yield found
        return
    try:
        yield None
    finally:
        _core.end_turn(found)


def _short(content: object) -> str:
    return hashlib.sha256(encode(str(content))).hexdigest()[:8]
