"""Replaces functions of a framework, if they are those that the adapter was written for."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any


def expect(owner: Any, name: str, *parameters: str) -> Callable[..., Any]:
    """Return the framework's function, if its parameters begin as the adapter assumes."""
    function: Callable[..., Any] = getattr(owner, name)
    if tuple(inspect.signature(function).parameters)[: len(parameters)] != parameters:
        raise TypeError(f"{name} has other parameters")
    return function


def signature_with(function: Callable[..., Any], *parameters: str) -> inspect.Signature:
    """Return the function's signature, if it has these parameters in any order."""
    signature = inspect.signature(function)
    if missing := [name for name in parameters if name not in signature.parameters]:
        raise TypeError(f"{function.__name__} takes no {missing[0]}")
    return signature


def replace(*patches: tuple[Any, str, Any]) -> None:
    """Set each (owner, name, replacement), or none unless each takes every call that stock does."""
    for owner, name, replacement in patches:
        function = replacement.__func__ if isinstance(replacement, staticmethod) else replacement
        ours = inspect.signature(function, follow_wrapped=False)
        if not _takes_all_calls(ours, inspect.signature(getattr(owner, name))):
            raise TypeError(f"{name} has other parameters")
    for owner, name, replacement in patches:
        setattr(owner, name, replacement)


def _takes_all_calls(ours: inspect.Signature, stock: inspect.Signature) -> bool:
    """Names count, as a caller may use keywords. So do defaults, which a replacement passes on."""
    rest = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    named = [(p.name, p.kind, p.default) for p in ours.parameters.values() if p.kind not in rest]
    wanted = [(p.name, p.kind, p.default) for p in stock.parameters.values()]
    takes_more = len(ours.parameters) - len(named) == len(rest)
    return named == (wanted[: len(named)] if takes_more else wanted)
