"""Notes, as it happens, what a compile depends on besides its fingerprint.

Numba remembers much of its work: compiled callees, overloads, helpers and failures. Each such
piece keeps the trace of its making, and a later compile that uses the piece includes that trace.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple


class Refusal(NamedTuple):
    """The compile did something that no load can check."""

    reason: str


class ModuleRead(NamedTuple):
    module: str
    attribute: str


class Callee(NamedTuple):
    """A foreign jitted function was used, and would be compiled with these options if new."""

    owner: weakref.ref[Any]
    signature: str
    options: Hashable


class Helper(NamedTuple):
    """One of Numba's own jitted functions was used. Unlike a Callee, it is known by name."""

    name: bytes
    options: Hashable


class Implementation(NamedTuple):
    """This function, which a foreign overload gave, was compiled."""

    function: Any


class NewLoop(NamedTuple):
    """A ufunc's kernel was compiled for these types."""

    kernel: weakref.ref[Any]
    arguments: tuple[object, ...]
    options: Any


class Scope:
    """Holds the answers within one piece of work that Numba does once in a process."""

    __slots__ = ("arguments", "is_complete", "is_unstable", "is_volatile", "owner", "steps")

    def __init__(self, owner: object, arguments: tuple[object, ...] = ()) -> None:
        self.owner = weakref.ref(owner)  # The owner is a dispatcher or a question.
        self.arguments = arguments
        # The key is a question, and how often it came before.
        self.steps: dict[tuple[Any, int], Any] = {}
        self.is_complete = False  # The work is done, so it has no questions beyond these.
        self.is_unstable = False  # The work was done again, with other answers.
        self.is_volatile = False  # Numba does not remember the outcome after all.

    @classmethod
    def of(cls, owner: object, arguments: tuple[object, ...]) -> Scope:
        scopes: dict[object, Scope] = vars(owner).setdefault("_jitstash_scopes", {})
        if arguments not in scopes:
            scopes[arguments] = cls(owner, arguments)
        return scopes[arguments]


class Trace:
    """Lists the events of one piece of work. A trace is itself an event of those that use it.

    Within Numba's own functions the scope is None, since another process cannot name them.
    """

    __slots__ = ("asked", "events", "implementation", "in_callback", "outer", "scope")

    def __init__(self, scope: Scope | None = None, *, in_callback: bool = False) -> None:
        self.events: list[Hashable] = []
        self.scope = scope
        self.in_callback = in_callback  # Foreign code is the innermost that runs.
        self.implementation: object = None  # A foreign overload gave this function.
        self.asked: dict[object, int] = {}
        self.outer: Trace | None = None

    def __enter__(self) -> Trace:
        self.outer, thread.trace = thread.trace, self
        return self

    def __exit__(self, *_: object) -> None:
        thread.trace, self.outer = self.outer, None
        self.events = list(dict.fromkeys(self.events))
        self.asked.clear()

    def flattened(self) -> Iterator[Hashable]:
        """Yield each event once, with those of the included traces in their place."""
        seen: set[Hashable] = set()
        stack = [iter(self.events)]
        while stack:
            for event in stack[-1]:
                if event in seen:
                    continue
                seen.add(event)
                if isinstance(event, Trace):
                    stack.append(iter(event.events))
                    break
                yield event
            else:
                stack.pop()


class _Thread(threading.local):
    trace: Trace | None = None
    builder: object = None  # A foreign callback is emitting code with this builder.
    state = b""  # This is a digest of the compiler's state.


thread = _Thread()


class Untraced:
    """Spans the adapter's own work, whose calls into Numba and foreign types are no events."""

    __slots__ = ("_trace",)

    def __enter__(self) -> None:
        self._trace, thread.trace = thread.trace, None

    def __exit__(self, *_: object) -> None:
        thread.trace = self._trace


def note(*events: Hashable) -> None:
    if (trace := thread.trace) is not None:
        trace.events += events
