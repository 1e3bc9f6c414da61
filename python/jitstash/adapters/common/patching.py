"""Replaces functions of a framework, if they are those that the adapter was written for.

Each check raises TypeError or AttributeError. An adapter makes its checks before it changes
anything, within `after_import`, which turns the error into a warning.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

Patch = tuple[Any, str, Any]  # The parts are an owner, an attribute's name and its new value.


def expect(owner: Any, name: str, parameters: str) -> Callable[..., Any]:
    """Return the function if it has these parameters, such as "self key". "..." allows more."""
    function: Callable[..., Any] = getattr(owner, name)
    found, expected = [*inspect.signature(function).parameters], parameters.split()
    if expected[-1:] == ["..."]:
        found[len(expected) - 1 :] = ["..."]
    if found != expected:
        raise TypeError(f"{name} takes ({' '.join(found)}), not ({parameters})")
    return function


def signature_with(function: Callable[..., Any], parameters: str) -> inspect.Signature:
    """Return the function's signature, if these are among its parameters in any order."""
    signature = inspect.signature(function)
    if missing := [name for name in parameters.split() if name not in signature.parameters]:
        raise TypeError(f"{function.__name__} takes no {missing[0]}")
    return signature


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> Patch:
    """Return a patch that calls `wrapper` with the original function and the call's arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*arguments: Any, **named: Any) -> Any:
        return wrapper(original, *arguments, **named)

    return owner, name, replacement


def replace(*patches: Patch) -> None:
    """Apply all the patches, or none unless each function takes every call that stock's does."""
    for owner, name, replacement in patches:
        stock = getattr(owner, name)
        function = replacement.__func__ if isinstance(replacement, staticmethod) else replacement
        if _takes_any_call(function):
            continue
        ours = inspect.signature(function, follow_wrapped=False)
        if not _takes_all_calls(ours, inspect.signature(stock)):
            raise TypeError(f"{name} has other parameters")
    for owner, name, replacement in patches:
        setattr(owner, name, replacement)


def _takes_any_call(function: Any) -> bool:
    """Tell whether its parameters are (*args, **kwargs). That spares reading two signatures."""
    both = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    code = function.__code__
    return bool(code.co_flags & both == both and code.co_argcount + code.co_kwonlyargcount == 0)


def _takes_all_calls(ours: inspect.Signature, stock: inspect.Signature) -> bool:
    """Names count, as a caller may use keywords. So do defaults, which a replacement passes on."""
    rest = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    named = [(p.name, p.kind, p.default) for p in ours.parameters.values() if p.kind not in rest]
    wanted = [(p.name, p.kind, p.default) for p in stock.parameters.values()]
    takes_more = len(ours.parameters) - len(named) == len(rest)
    return named == (wanted[: len(named)] if takes_more else wanted)
