"""Keeps the values that the callees of a loaded function had at the time of the hit.

A compile would have frozen them then. A callee that is within loaded code is compiled by itself
only when something else needs it, and must then see those values, whatever has changed since.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from . import bytecode

_copies: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


class Reads:
    """Holds what one function's globals, cells and defaults led to."""

    __slots__ = ("arrays", "attributes", "code", "function", "names")

    def __init__(self, function: FunctionType) -> None:
        self.function, self.code = function, function.__code__
        self.names: dict[tuple[bool, str], object] = {}  # The flag says that it is a cell.
        self.attributes: list[tuple[ModuleType, str, object]] = []
        self.arrays: list[tuple[Any, Any]] = []

    def add_array(self, array: Any, content: Any, description: str) -> None:
        if (copy := _copies.get(description)) is None:
            copy = _copies[description] = np.array(content, order="A")
        self.arrays.append((array, copy))


def preserved(value: Any) -> object:
    """Return the value with a copy of each record in it, since a record is a view of an array."""
    if isinstance(value, np.void):
        return value.copy()
    if not isinstance(value, tuple):
        return value
    items = [preserved(item) for item in value]
    is_same = all(item is original for item, original in zip(items, value, strict=True))
    return value if is_same else tuple.__new__(type(value), items)


class Snapshot:
    def __init__(self, reads: Iterable[Reads]) -> None:
        self._reads = list(reads)

    @functools.cached_property
    def _values(self) -> dict[object, object]:
        values: dict[object, object] = {}
        for reads in reversed(self._reads):
            function = reads.function
            # Numba makes a function of its own for nested code, with the same globals.
            for code in bytecode.with_nested(reads.code) if function.__code__ is reads.code else ():
                for (in_cell, name), value in reads.names.items():
                    holder = _cell(function, name) if in_cell else function.__globals__
                    values[id(code), id(holder), name] = value
            values.update({id(array): copy for array, copy in reads.arrays})
        return values

    def value(self, function: FunctionType, holder: object, name: str, now: object) -> object:
        key = (id(function.__code__), id(holder), name)
        return self._as_it_was(self._values[key], ()) if key in self._values else now

    def array(self, array: Any) -> Any:
        return self._values.get(id(array), array)

    def _as_it_was(self, value: object, path: tuple[object, ...]) -> object:
        """Return the value, or for a module whose attributes have changed, an earlier copy."""
        if not isinstance(value, ModuleType) or value in path:
            return value
        found = (row for reads in reversed(self._reads) for row in reads.attributes)
        earlier = {name: was for module, name, was in found if module is value}
        earlier = {name: self._as_it_was(was, (*path, value)) for name, was in earlier.items()}
        if all(getattr(value, name, None) is was for name, was in earlier.items()):
            return value
        copy = ModuleType(value.__name__)
        vars(copy).update(vars(value) | earlier)
        return copy


class _Thread(threading.local):
    snapshot: Snapshot | None = None


_thread = _Thread()


@contextlib.contextmanager
def applied(snapshot: Snapshot | None) -> Iterator[None]:
    """Make Numba and the fingerprint read the snapshot's values, in this thread alone."""
    outer = _thread.snapshot
    _thread.snapshot = snapshot or outer
    try:
        yield
    finally:
        _thread.snapshot = outer


def value_of(function: FunctionType, name: str, now: object, *, in_cell: bool) -> object:
    if (snapshot := _thread.snapshot) is None:
        return now
    holder = _cell(function, name) if in_cell else function.__globals__
    return snapshot.value(function, holder, name, now)


def content_of(array: Any) -> Any:
    return array if _thread.snapshot is None else _thread.snapshot.array(array)


def _cell(function: FunctionType, name: str) -> object:
    return (function.__closure__ or ())[function.__code__.co_freevars.index(name)]


# Each of the functions below wraps the method of Numba's that it is named for.


def get_global_value(original: Any, self: Any, name: str) -> object:
    return value_of(self.func_id.func, name, original(self, name), in_cell=False)


def get_closure_value(original: Any, self: Any, index: int) -> object:
    function = self.func_id.func
    name = function.__code__.co_freevars[index]
    return value_of(function, name, original(self, index), in_cell=True)


def make_constant_array(original: Any, self: Any, builder: Any, typ: Any, ary: Any) -> object:
    return original(self, builder, typ, content_of(ary))
