"""The warnings that a compile showed. A hit shows them again if the program expects a compile."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from .embedded import place_from, source_of_place
from .parts import Objects
from .trace import thread

Shown = tuple[str, type[Warning], str, int]
Stored = tuple[str, type[Warning], tuple[int | None, str, int]]

_warned: dict[Any, Any] = {}


@contextlib.contextmanager
def collecting(shown: list[Shown]) -> Iterator[None]:
    show = warnings.showwarning

    def note_and_show(message: Any, category: Any, file: str, line: int, *rest: Any) -> None:
        if not (thread.trace and thread.trace.in_callback):  # A check runs the callback again.
            shown.append((str(message), category, file, line))
        show(message, category, file, line, *rest)

    vars(warnings)["showwarning"] = note_and_show
    try:
        yield
    finally:
        if vars(warnings)["showwarning"] is note_and_show:
            warnings.showwarning = show


def to_store(shown: list[Shown], objects: Objects) -> list[Stored]:
    return [
        (text, category, source_of_place(file, line, objects))
        for text, category, file, line in shown
    ]


def repeat(stored: list[Stored], objects: Objects) -> None:
    for text, category, source in stored:
        message = category.__new__(category, text)  # Numba's __init__ would decorate it again.
        message.msg = text  # type: ignore[attr-defined]
        warnings.warn_explicit(message, category, *place_from(*source, objects), registry=_warned)
