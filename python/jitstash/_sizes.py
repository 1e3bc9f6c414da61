"""Measures the memory that a key or value keeps alive. python/memory/charge.cpp has shortcuts."""

from __future__ import annotations

import collections
import contextlib
import sys
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_OBJECT = 32
_ARRAY = 128
_POINTER = 8
_SHORT = 64
_BUFFERS = (bytes, bytearray, memoryview, str)
_SPARSE_PARTS = {
    "sparse_coo": ("_indices", "_values"),
    **dict.fromkeys(("sparse_csr", "sparse_bsr"), ("crow_indices", "col_indices", "values")),
    **dict.fromkeys(("sparse_csc", "sparse_bsc"), ("ccol_indices", "row_indices", "values")),
}


def held_bytes(value: object) -> int:
    """Count each buffer once, however many parts of the value lead to it."""
    total = 0
    seen: dict[int, object] = {}  # It keeps them alive, so that no id is used twice.
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if small := _size_if_small(part):
            total += small
        elif id(part) not in seen:
            seen[id(part)] = part
            own, parts = _take_apart(part)
            total += own
            waiting.extend(parts)
    return total


def _size_if_small(part: Any) -> int:
    kind = type(part)
    if kind is str or kind is bytes:
        return _OBJECT + len(part) if len(part) <= _SHORT else 0
    if part is None or kind is float or (kind is int and -(2**63) <= part < 2**63):
        return _OBJECT
    return 0


def _take_apart(part: Any) -> tuple[int, Iterable[object]]:
    """Return an object's own bytes, and the objects that it keeps alive."""
    if isinstance(part, bytes):
        return _OBJECT + len(part), ()
    if isinstance(part, tuple):
        return _OBJECT + _POINTER * len(part), part
    if isinstance(part, (list, set, frozenset, collections.deque)):
        return sys.getsizeof(part), part
    if isinstance(part, dict):
        return sys.getsizeof(part), [*part.keys(), *part.values()]
    if isinstance(part, _imported("numpy", "ndarray")):
        return _take_array_apart(part)
    if isinstance(part, memoryview):
        return _take_view_apart(part, part.obj)
    if isinstance(part, _imported("torch", "Tensor")):
        return _take_tensor_apart(part)
    return _take_instance_apart(part)


def _take_tensor_apart(tensor: Any) -> tuple[int, Iterable[object]]:
    layout = str(tensor.layout).removeprefix("torch.")
    if layout in _SPARSE_PARTS:
        return _ARRAY, [getattr(tensor, name)() for name in _SPARSE_PARTS[layout]]
    try:
        return _ARRAY + tensor.untyped_storage().nbytes(), ()
    except NotImplementedError:  # Some storage, such as oneDNN's, is opaque.
        return _ARRAY + tensor.numel() * tensor.element_size(), ()


def _take_instance_apart(part: Any) -> tuple[int, Iterable[object]]:
    own, buffer = sys.getsizeof(part), _buffer_bytes(part)
    if isinstance(part, types.SimpleNamespace):
        return own, [vars(part)]
    if buffer or any("__sizeof__" in vars(kind) for kind in type(part).__mro__[:-1]):
        return max(own, buffer), ()
    if fields := getattr(type(part), "__dataclass_fields__", ()):
        return own, [getattr(part, name, None) for name in fields]
    # Other attributes may lead to the whole program.
    data = (*_BUFFERS, _imported("numpy", "ndarray"), _imported("torch", "Tensor"))
    return own, [item for item in _attributes(part) if isinstance(item, data)]


def _attributes(part: object) -> list[object]:
    found = list(getattr(part, "__dict__", {}).values())
    for kind in type(part).__mro__:
        for member in list(vars(kind).values()) if "__slots__" in vars(kind) else ():
            if isinstance(member, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # The slot is empty.
                    found.append(member.__get__(part))
    return found


def _take_array_apart(array: Any) -> tuple[int, Iterable[object]]:
    own, parts = _take_view_apart(array, array.base)
    if array.dtype.hasobject and array.base is None:
        parts += array.ravel().tolist()
    if isinstance(array, _imported("numpy.ma", "MaskedArray")):
        parts.append(array._mask)
    return own, parts


def _take_view_apart(view: Any, owner: Any) -> tuple[int, list[object]]:
    if hasattr(owner, "__array_interface__") and not hasattr(owner, "nbytes"):
        owner = getattr(owner, "base", None)  # stride_tricks puts a proxy between the two.
    if owner is None or not _buffer_bytes(owner):  # A capsule does not tell how much it holds.
        return _ARRAY + view.nbytes, []
    return _ARRAY, [owner]


def _buffer_bytes(part: Any) -> int:
    nbytes = getattr(part, "nbytes", None)
    if isinstance(nbytes, (int, _imported("numpy", "integer"))):
        return int(nbytes)
    with contextlib.suppress(TypeError, ValueError, BufferError), memoryview(part) as view:
        return view.nbytes
    return 0


def _imported(module: str, name: str) -> Any:
    """Return the class for isinstance(), without importing it."""
    return getattr(sys.modules.get(module), name, ())
