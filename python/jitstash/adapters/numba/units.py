"""Describes each piece of code that Numba has compiled, for the compiles that link it."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from numba.core import targetconfig

from . import history, parts
from .ownership import is_own_function
from .trace import Callee, Helper, Refusal, Trace, Untraced, note, thread


@dataclass
class Unit:
    trace: Trace
    symbol: str
    event: Callable[[object], Hashable]  # It takes the return type that the user asks for.
    parts: Callable[[], tuple[parts.Part, ...]]  # These describe what was compiled.

    def use(self, return_type: object = None) -> None:
        if (trace := thread.trace) is not None:
            with Untraced():
                trace.events += (self.event(return_type), self.trace)


def of(library: Any) -> Unit | None:
    unit: Unit | None = vars(library).get("_jitstash_unit")
    return unit


def use_result(result: Any, name: str, return_type: object) -> None:
    """Note that a dispatcher's compiled code is used."""
    if unit := of(result.library):
        unit.use(return_type)
    else:
        note(Refusal(f"{name} was compiled before enable()"))


def helper_name(function: Any, *rest: object) -> bytes:
    code = function.__code__
    text = ascii((function.__module__, function.__qualname__, code.co_firstlineno, rest))
    return hashlib.sha256(text.encode()).digest()[:8]


def options_now(own: dict[str, Any], return_type: object) -> history.Options:
    return history.Options.of(targetconfig.ConfigStack.top_or_none(), own, return_type)


def earlier_compile(owner: Any, arguments: tuple[object, ...]) -> history.Compiled | None:
    """Return how the process has compiled or loaded the dispatcher for these types, if it has."""
    if "_jitstash_scope" in vars(owner):
        return None
    text = history.signature_text(arguments)
    if is_own_function(owner.py_func):
        return history.helpers.get(helper_name(owner.py_func, text, False))
    return history.past_of(owner).get(text)


def add_function(
    owner: Any, result: Any, trace: Trace, arguments: tuple[object, ...], made: history.Compiled
) -> None:
    """Make the unit for a result that a dispatcher has compiled or loaded."""
    function, own, text = owner.py_func, owner.targetoptions, history.signature_text(arguments)
    weak, is_internal = weakref.ref(owner), "_jitstash_scope" in vars(owner)
    name = helper_name(function, text, is_internal and made.options)
    is_helper = is_internal or is_own_function(function)
    if is_helper:
        history.note_helper(name, made)
    else:
        history.note_callee(owner, text, made)

    def event(return_type: object) -> Hashable:
        if is_internal:  # Numba makes another for a caller with other options.
            return Helper(name, made.options)
        options = options_now(own, return_type)
        return Helper(name, options) if is_helper else Callee(weak, text, options)

    def describe() -> tuple[parts.Part, ...]:
        dispatcher = weak()
        subject, answer = getattr(dispatcher, "_jitstash_overload_of", (dispatcher, ()))
        return (*answer, parts.Part(lambda walk: walk.values(subject, arguments)))

    result.library._jitstash_unit = Unit(trace, result.fndesc.mangled_name, event, describe)
