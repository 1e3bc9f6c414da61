"""Records what earlier compiles in this process contribute to a new one.

Numba compiles a function once for each signature, and links that code into every later caller.
So a caller's code depends on the values that its callees froze back then, on the options that
they inherited from whichever caller came first, and on the compiler's state at the time.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

from numba.core import compiler, types
from numba.core.cpu_options import FastMathOptions
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
from numba.parfors import parfor

from .bytecode import scalar_text
from .fingerprint import Fingerprint, Node, Role
from .registrations import without_addresses
from .snapshots import Snapshot

_TEXT_VALUE = re.compile(r"Literal\[str\]|default=b?['\"]")


class Options(NamedTuple):
    """Holds what the first caller of a function decides, unless the function sets it."""

    fastmath: tuple[str, ...]
    error_model: str
    forceinline: bool
    nrt: bool
    return_type: str | None
    is_sequential: bool  # Numba sets this switch while it compiles the body of a parallel loop.

    @classmethod
    def of(cls, flags: Any, own: dict[str, Any], return_type: object) -> Options:
        """Return them for a function with its `own` options, whose caller has `flags` or none."""
        fastmath = FastMathOptions(own["fastmath"]) if "fastmath" in own else None
        if fastmath is None and flags is not None:
            fastmath = flags.fastmath
        return cls(
            tuple(sorted(fastmath.flags)) if fastmath else (),
            own.get("error_model", "python" if flags is None else flags.error_model),
            bool(own.get("forceinline", flags is not None and flags.forceinline)),
            bool(own.get("_nrt", flags is None or flags.nrt)),
            None if return_type is None else signature_text([return_type]),
            bool(parfor.sequential_parfor_lowering),
        )

    def as_flags(self) -> Any:
        flags = compiler.Flags()
        flags.fastmath = set(self.fastmath)
        flags.error_model, flags.forceinline, flags.nrt = self[1:4]
        return flags


@dataclass
class Compiled:
    """Describes one signature that was compiled, or that a loaded caller has within it."""

    state: bytes  # This is the compiler's state at the time.
    options: Hashable
    in_caller_only: bool = False
    signature: object = None  # It is None if a caller's entry could not name it.
    snapshot: Snapshot | None = None  # The loaded caller has these values within it.
    loaded_with: Sequence[weakref.ref[Any]] = ()  # These are all the callees of that caller.
    is_ambiguous: bool = False  # The process has code of this name that was compiled otherwise.


helpers: dict[bytes, Compiled] = {}  # These are Numba's own functions, by name.


def signature_text(arguments: Iterable[object]) -> str:
    return without_addresses(", ".join(map(_type_text, arguments)))


def signature_label(arguments: Iterable[object]) -> str:
    """Leave out the types that spell out a text, since other users can read labels."""
    shown = (type(kind).__name__ if _TEXT_VALUE.search(str(kind)) else kind for kind in arguments)
    return signature_text(shown)


def _type_text(kind: Any) -> str:
    if type(kind) is types.Omitted and scalar_text(kind.value) is None:
        return f"omitted({type(kind.value).__name__})"  # Its own text would show the content.
    return str(kind)


def past_of(dispatcher: Any) -> dict[str, Compiled]:
    past: dict[str, Compiled] = vars(dispatcher).setdefault("_jitstash_past", {})
    return past


def note_callee(dispatcher: Any, text: str, compiled: Compiled) -> None:
    past = past_of(dispatcher)
    if (earlier := past.get(text)) and not earlier.in_caller_only:
        differs = (earlier.state, earlier.options) != (compiled.state, compiled.options)
        compiled.is_ambiguous = differs or earlier.is_ambiguous
    past[text] = compiled


def note_helper(name: bytes, compiled: Compiled) -> None:
    if name not in helpers or helpers[name].in_caller_only:
        helpers[name] = compiled


class Frozen:
    """Holds the values that a jitted function had when it was first seen."""

    def __init__(self, name: str) -> None:
        self.problem: str | None = None
        self._name = name
        self._reads: dict[object, tuple[str, list[object]]] = {}

    def compare(self, function: Node) -> None:
        digest: tuple[str, list[object]] = (" ".join(function.words[:2]), [])
        for read, (words, found) in (("the code", digest), *function.reads.items()):
            # Weak references compare as their objects do, and keep no dispatcher alive.
            now: tuple[str, list[object]] = (words, [_weakly(one) for one in found])
            if self._reads.setdefault(read, now) != now:
                self.problem = f"{read} changed after {self._name} was compiled"


def _weakly(subject: object) -> object:
    # Each read of a method makes a new object.
    if type(subject) is MethodType:
        return _weakly(subject.__self__), _weakly(subject.__func__)
    if type(subject) is BuiltinMethodType:
        return _weakly(subject.__self__), subject.__name__
    try:
        return weakref.ref(subject)
    except TypeError:
        return id(subject)


def _frozen_of(owner: Any, function: Node) -> Frozen:
    frozen: Frozen = vars(owner).setdefault(
        "_jitstash_frozen", Frozen(function.subject.__qualname__)
    )
    frozen.compare(function)
    return frozen


def freeze(owner: Any, function: Node) -> None:
    """Remember the values with which the function is about to be compiled for its owner."""
    # Even after recompile(), or a hit of a caller, callers still hold the earlier code.
    has_code = getattr(owner, "overloads", None) or past_of(owner)
    if _frozen_of(owner, function).problem and not has_code:
        del vars(owner)["_jitstash_frozen"]
        _frozen_of(owner, function)


def frozen_callees(walk: Fingerprint) -> list[Frozen]:
    """Compare each jitted function that was reached with what it was when it was first seen."""
    return [
        _frozen_of(node.subject, child)
        for node in walk.nodes
        if isinstance(node.subject, (Dispatcher, UFuncDispatcher))
        for child in node.children
        if child.role is Role.CODE
    ]
