"""Keys for Numba's types and flags that run no foreign code."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from llvmlite import ir
from numba.core import targetconfig
from numba.core.typing.templates import Signature

from . import bytecode

_known_flags: list[Any] = []
_latest_flags: tuple[Any, Any] = (None, None)


def known_flags(flags: Any) -> Any:
    """Return the one object that stands for all flags that equal these."""
    global _latest_flags
    if flags is not _latest_flags[0]:
        if flags is not None and flags not in _known_flags:
            _known_flags.append(flags.copy())
        _latest_flags = (flags, flags and _known_flags[_known_flags.index(flags)])
    return _latest_flags[1]


def current_flags() -> Any:
    return known_flags(targetconfig.ConfigStack.top_or_none())


def identity(value: Any) -> Hashable:
    """Return a key for the value that runs no foreign code. Numba makes equal types one object."""
    kind = type(value)
    if kind is tuple or kind is list:
        return tuple(map(identity, value))
    if kind is dict:
        return kind, identity(list(value.items()))
    if kind is Signature:
        return kind, identity((value.return_type, value.args, value.recvr))
    if kind is slice:
        return kind, identity((value.start, value.stop, value.step))
    if isinstance(value, (ir.Type, ir.Constant)):
        return kind, str(value)
    return bytecode.scalar_text(value) or id(value)
