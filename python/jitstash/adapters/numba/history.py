"""What earlier compiles in this process contribute to a new one.

Numba compiles a function once for each signature, and links that code into every later caller.
So a caller's code depends on the values that its callees froze back then, and on the options that
they inherited from whichever caller came first.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

from numba.core import compiler
from numba.core.cpu_options import FastMathOptions
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from .fingerprint import Fingerprint, Node
from .objects import without_addresses


class Inherited(NamedTuple):
    """The options that a function passes on to callees that do not set them."""

    fastmath: tuple[str, ...]
    error_model: str
    forceinline: bool
    nrt: bool

    @classmethod
    def of(cls, flags: Any) -> Inherited:
        fastmath = tuple(sorted(flags.fastmath.flags)) if flags.fastmath else ()
        return cls(fastmath, flags.error_model, bool(flags.forceinline), bool(flags.nrt))

    def overridden_by(self, options: dict[str, Any]) -> Inherited:
        fastmath = self.fastmath
        if "fastmath" in options:
            fastmath = tuple(sorted(FastMathOptions(options["fastmath"]).flags))
        return Inherited(
            fastmath,
            options.get("error_model", self.error_model),
            bool(options.get("forceinline", self.forceinline)),
            bool(options.get("_nrt", self.nrt)),
        )

    def as_flags(self) -> Any:
        flags = compiler.Flags()
        flags.fastmath = set(self.fastmath)
        flags.error_model, flags.forceinline, flags.nrt = self[1:]
        return flags


Use = tuple[Any, str]  # A dispatcher, and one of its signatures as text.


@dataclass
class Compiled:
    """One signature that was compiled, or that a loaded caller has within it."""

    inherited: Inherited
    return_type: str | None = None  # If one was asked for.
    uses: set[Use] = field(default_factory=set)
    in_caller_only: bool = False
    signature: object = None  # As it was asked for. None if a caller's entry could not name it.


def signature_text(arguments: Iterable[object]) -> str:
    return without_addresses(", ".join(map(str, arguments)))


def past_of(dispatcher: Any) -> dict[str, Compiled]:
    past: dict[str, Compiled] = vars(dispatcher).setdefault("_jitstash_past", {})
    return past


def surprises(walk: Fingerprint, root: Node, inherited: Inherited) -> list[object]:
    """Return the callees' signatures that this caller would have had compiled differently."""
    expected: dict[Node, set[Inherited]] = {}
    queue = [(root, inherited)]
    for node, outer in queue:
        options = getattr(node.subject, "_jit_options", None)
        if isinstance(node.subject, (Dispatcher, UFuncDispatcher)):
            options = node.subject.targetoptions
        inner = outer.overridden_by(options) if isinstance(options, dict) else outer
        if inner not in expected.setdefault(node, set()):
            expected[node].add(inner)
            queue += [(child, inner) for child in node.children]
    return [
        (walk.positions[id(node.subject)], text, compiled.inherited, compiled.return_type)
        for node, possible in expected.items()
        if isinstance(node.subject, Dispatcher)
        for text, compiled in sorted(past_of(node.subject).items())
        if possible != {compiled.inherited} or (compiled.return_type and node.subject._can_compile)
    ]


class _Frozen:
    """The values that a function had when it was first compiled."""

    def __init__(self) -> None:
        self.changed: str | None = None
        self._reads: dict[object, tuple[str, list[object]]] = {}

    def compare(self, function: Node) -> None:
        for read, (words, found) in function.reads.items():
            # Weak references compare as their objects do, and keep no dispatcher alive.
            now: tuple[str, list[object]] = (words, [_weakly(one) for one in found])
            if self._reads.setdefault(read, now) != now:
                self.changed = ".".join((read.name, *read.attributes))


def _weakly(subject: object) -> object:
    try:
        return weakref.ref(subject)
    except TypeError:
        return id(subject)


_frozen: weakref.WeakKeyDictionary[object, _Frozen] = weakref.WeakKeyDictionary()


def _owned_functions(nodes: Iterable[Node]) -> Iterator[tuple[object, Node]]:
    """Yield each function with what holds its compiled code: its dispatcher, or else itself."""
    for node in nodes:
        owns = isinstance(node.subject, (Dispatcher, UFuncDispatcher))
        for child in node.children:
            if isinstance(child.subject, FunctionType) and child.reads:
                yield (node.subject if owns else child.subject), child


def check_frozen(nodes: list[Node], owner: object, function: Node) -> str | None:
    """Remember what the functions read, and return why one's compiled code is out of date.

    `function` is about to be compiled for `owner`, with the values that it has now.
    """
    problem = None
    # Even after recompile(), or a hit of a caller, callers still hold the earlier code.
    if not getattr(owner, "overloads", None) and not past_of(owner):
        _frozen.pop(owner, None)
    _frozen.setdefault(owner, _Frozen()).compare(function)
    for holder, callee in _owned_functions(node for node in nodes if node.subject is not None):
        frozen = _frozen.setdefault(holder, _Frozen())
        frozen.compare(callee)
        if frozen.changed:
            name = getattr(callee.subject, "__qualname__", "")
            problem = f"{frozen.changed} changed after {name} was compiled"
    return problem


def check_seen(nodes: list[Node]) -> str | None:
    """Return why a callee's code is of unknown origin."""
    for node in nodes:
        if isinstance(node.subject, Dispatcher):
            compiled = {signature_text(arguments) for arguments in node.subject.overloads}
            if not compiled <= past_of(node.subject).keys():
                return f"{node.subject.py_func.__qualname__} was compiled before enable()"
    return None
