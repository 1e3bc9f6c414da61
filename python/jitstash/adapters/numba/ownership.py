"""Tells Numba's own code from foreign code, by identity and never by a name that it claims.

Numba's and llvmlite's versions are in every key, so their code is known without a description.
"""

from __future__ import annotations

import functools
import os
import sys
from _ctypes import CFuncPtr
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

import llvmlite
import numba

NUMBA_DIRECTORY = os.path.dirname(numba.__file__) + os.sep
_OWN_DIRECTORIES = (NUMBA_DIRECTORY, os.path.dirname(llvmlite.__file__) + os.sep)
_ADAPTER_DIRECTORY = os.path.dirname(__file__) + os.sep
_HEAP_TYPE = 1 << 9
# Ufuncs, stencils and jitclasses register themselves, and the fingerprint describes them whole.
_DESCRIBED_PACKAGES = ("numba.np.ufunc.", "numba.stencils.", "numba.experimental.jitclass.")


@functools.lru_cache(4096)
def is_own_file(path: str) -> bool:
    inner = (path.removeprefix(top) for top in _OWN_DIRECTORIES if path.startswith(top))
    return any("tests" not in name.split(os.sep) for name in inner)


def is_own_module(module: object) -> bool:
    return is_own_file(getattr(module, "__dict__", {}).get("__file__") or "")


def _is_own_code(code: CodeType, namespace: dict[str, Any]) -> bool:
    if not is_own_file(code.co_filename):
        return False
    return getattr(sys.modules.get(namespace.get("__name__", "")), "__dict__", None) is namespace


def is_own_function(function: object) -> bool:
    return isinstance(function, FunctionType) and _is_own_code(
        function.__code__, function.__globals__
    )


def is_own_frame(frame: FrameType) -> bool:
    return _is_own_code(frame.f_code, frame.f_globals)


def is_adapter_frame(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_ADAPTER_DIRECTORY)


def is_adapter_function(function: object) -> bool:
    return isinstance(function, FunctionType) and function.__code__.co_filename.startswith(
        _ADAPTER_DIRECTORY
    )


def is_importable(thing: Any) -> bool:
    found: object = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is thing


def is_own_class(cls: type) -> bool:
    return is_own_module(sys.modules.get(cls.__module__)) and is_importable(cls)


def is_foreign_class(cls: type) -> bool:
    """Return whether Python code outside Numba can have given the class behaviour."""
    return bool(cls.__flags__ & _HEAP_TYPE) and not is_own_class(cls)


def cells_of(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue


def holds_foreign_code(callback: object, depth: int = 3) -> bool:
    """Return whether calling this can run foreign code. Numba wraps much of that in closures."""
    if isinstance(callback, (MethodType, staticmethod, classmethod)):
        return holds_foreign_code(callback.__func__, depth)
    if isinstance(callback, functools.partial):
        parts = (callback.func, *callback.args, *callback.keywords.values())
        return any(holds_foreign_code(part, depth) for part in parts)
    if isinstance(callback, type):
        made = (base for base in callback.__mro__ if is_foreign_class(base))
        members = (member for base in made for member in vars(base).values())
        return depth > 0 and any(holds_foreign_code(member, depth - 1) for member in members)
    if not isinstance(callback, FunctionType):
        # Compiled code calls a C function, and the compiler does not.
        is_python = callable(callback) and not isinstance(callback, CFuncPtr)
        return is_python and is_foreign_class(type(callback))
    if is_adapter_function(callback):
        return False
    if not is_own_function(callback):
        return True
    return depth > 0 and any(holds_foreign_code(cell, depth - 1) for cell in cells_of(callback))


def numba_is_calling(start: FrameType | None) -> bool:
    """Return whether Numba acts for itself at this frame, and not at the request of a program."""
    frame = start
    while frame is not None and is_own_frame(frame):
        name = frame.f_code.co_name
        if name in ("<module>", "install_registry", "install_possible_conversions"):
            return True
        if frame.f_globals["__name__"].startswith(_DESCRIBED_PACKAGES):
            return True
        frame = frame.f_back
    # The adapter calls Numba only to compile.
    return frame is not None and is_adapter_frame(frame)
