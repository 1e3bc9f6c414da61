"""Keeps a compile's warnings. A hit gives them again if the program expects a compile."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from .embedded import PlaceSource, place_from, source_of_place
from .parts import Objects
from .trace import thread

Given = tuple[str, type[Warning], str, int]
Stored = tuple[str, type[Warning], PlaceSource]

_warned: dict[Any, Any] = {}


@contextlib.contextmanager
def collecting(given: list[Given]) -> Iterator[None]:
    """Note each warning before the filters, since a later job may have others."""
    filters, compiler = warnings.filters, threading.get_ident()
    originals = {name: getattr(warnings, name) for name in ("warn", "warn_explicit")}

    def note(message: Any, category: Any, file: str, line: int) -> None:
        # Numba catches some warnings itself, and a check runs a callback again.
        is_for_program = warnings.filters is filters and threading.get_ident() == compiler
        if is_for_program and not (thread.trace and thread.trace.in_callback):
            kind = type(message) if isinstance(message, Warning) else category or UserWarning
            given.append((str(message), kind, file, line))

    @functools.wraps(warnings.warn)
    def warn(
        message: Any, category: Any = None, stacklevel: int = 1, *rest: Any, **named: Any
    ) -> None:
        frame = sys._getframe(1)
        for _ in range(stacklevel - 1):
            frame = frame.f_back or frame
        note(message, category, frame.f_code.co_filename, frame.f_lineno)
        originals["warn"](message, category, max(stacklevel, 1) + 1, *rest, **named)

    def warn_explicit(
        message: Any, category: Any, filename: str, lineno: int, *rest: Any, **named: Any
    ) -> None:
        note(message, category, filename, lineno)
        originals["warn_explicit"](message, category, filename, lineno, *rest, **named)

    vars(warnings).update(warn=warn, warn_explicit=warn_explicit)
    try:
        yield
    finally:
        for name, mine in (("warn", warn), ("warn_explicit", warn_explicit)):
            if getattr(warnings, name) is mine:
                setattr(warnings, name, originals[name])


def to_store(given: list[Given], objects: Objects) -> list[Stored]:
    return [(text, kind, source_of_place(file, line, objects)) for text, kind, file, line in given]


def repeat(stored: list[Stored], objects: Objects) -> None:
    for text, category, source in stored:
        message = category.__new__(category, text)  # Numba's __init__ would decorate it again.
        message.msg = text  # type: ignore[attr-defined]
        warnings.warn_explicit(message, category, *place_from(source, objects), registry=_warned)
