"""The errors of the Numba adapter."""

from __future__ import annotations


class Uncacheable(Exception):
    """The function must be compiled, and not stored. The message says why."""


def reason_for(error: Exception) -> str:
    return str(error) if isinstance(error, Uncacheable) else f"{type(error).__name__}: {error}"


class Conflict(Uncacheable):
    """The entry's code cannot be bound here, as when it is loaded already for other objects."""
