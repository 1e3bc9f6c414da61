"""Notices a callback that looks at the function which is being compiled.

A check has no such function to show it, so its answer cannot be asked for again.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from llvmlite import ir
from numba.core.base import BaseContext

from .ownership import is_adapter_frame, is_own_frame
from .trace import thread

WERE_READ = "a callback looks at the function that is being compiled"


def _note_read(frame: FrameType) -> None:
    trace = thread.trace
    if trace and trace.in_callback and not is_own_frame(frame) and not is_adapter_frame(frame):
        trace.events.append(WERE_READ)


def _is_callers(holder: object) -> bool:
    builder: Any = thread.builder
    if isinstance(holder, BaseContext):
        return True
    return builder is not None and (holder is builder.function or holder is builder.module)


def _watch(cls: type, name: str, stored_as: str) -> None:
    original = getattr(cls, name, None)

    def get(self: object) -> object:
        if thread.trace is not None and thread.trace.in_callback and _is_callers(self):
            _note_read(sys._getframe(1))
        return self.__dict__.get(stored_as)

    def put(self: object, value: object) -> None:
        self.__dict__[stored_as] = value

    setattr(cls, name, property(get, original.fset if isinstance(original, property) else put))


@functools.cache
def _watched_class(cls: Any) -> type:
    def read(self: object, name: str) -> object:
        if name not in ("type", "__class__") and not callable(getattr(cls, name, None)):
            _note_read(sys._getframe(1))
        return object.__getattribute__(self, name)

    return type(cls.__name__, (cls,), {"__getattribute__": read, "__module__": cls.__module__})


@contextlib.contextmanager
def watching(inputs: list[Any]) -> Iterator[None]:
    """Span a callback that gets these values. A check gives it others of the same types."""
    classes: list[Any] = [type(value) for value in inputs]
    for value, cls in zip(inputs, classes, strict=True):
        value.__class__ = _watched_class(cls)
    try:
        yield
    finally:
        for value, cls in zip(inputs, classes, strict=True):
            value.__class__ = cls


def start() -> None:
    _watch(ir.Function, "name", "_name")
    _watch(ir.Function, "args", "args")
    _watch(ir.Module, "name", "name")
    _watch(BaseContext, "fndesc", "fndesc")
    _watch(BaseContext, "environment", "environment")


def call_stack_item(original: Any, self: Any, index: int) -> Any:
    """Wrap CallStack.__getitem__."""
    frame = sys._getframe(2)
    # Sequence's own methods may stand between the caller and this one.
    while frame.f_back and frame.f_globals.get("__name__") in (
        "_collections_abc",
        "collections.abc",
    ):
        frame = frame.f_back
    _note_read(frame)
    return original(self, index)
