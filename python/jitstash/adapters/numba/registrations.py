"""Indexes what programs and third-party packages have added to Numba's compiler.

An entry's questions show what the registered callbacks answer, but not that another has been
registered since. So a key also says which exist. Each is filed under a foreign function or class
that it needs, and counts where that is reached; the others are general, and count for every key.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from numba.core import types

from .ownership import is_foreign_class

_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>)|(?<=\w)#[0-9a-f]{5,}(?=<)|(?<=DeferredType)#\d+")


@dataclass(frozen=True, eq=False)
class Registration:
    kind: str
    subjects: tuple[object, ...]  # It is registered for these functions, names and types.
    callback: object  # A question names the callback by its place among a key's objects.
    options: str = ""
    rank: int = 0  # So many came before it for the same subject, Numba's own included.
    overload: object = None  # An overload_method types its calls as calls of this function.

    @functools.cached_property
    def text(self) -> str:
        return f"{self.kind} {_name(self.subjects)} {self.options}"

    def foreign_subjects(self) -> list[object]:
        return list(_foreign(self.subjects))

    def with_overloads(self) -> list[Registration]:
        return [self, *of(self.overload)]


_unfiled: list[Registration] = []
_general: list[Registration] = []
_by_subject: dict[int, list[Registration]] = {}
# These hold their objects, so that no id is used again.
own_subjects: dict[int, object] = {}  # Numba itself says how to type a call of these.
own_templates: dict[int, type] = {}


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def add(registration: Registration) -> None:
    _unfiled.append(registration)


def of(subject: object) -> list[Registration]:
    return _by_subject.get(id(subject), [])


def general() -> list[Registration]:
    return [one for registration in _general for one in registration.with_overloads()]


def file_new() -> None:
    """File what was added. Numba must have loaded its own registrations, which come lazily."""
    for registration in _unfiled:
        foreign = registration.foreign_subjects()
        place = _by_subject.setdefault(id(foreign[0]), []) if foreign else _general
        place.append(registration)
    _unfiled.clear()


def _foreign(subject: object) -> Iterator[object]:
    if isinstance(subject, tuple):
        for item in subject:
            yield from _foreign(item)
    elif isinstance(subject, types.TypeRef):
        yield from _foreign(subject.instance_type)
    elif isinstance(subject, types.Type):
        yield from _foreign(type(subject))
    elif subject is None or isinstance(subject, str) or id(subject) in own_subjects:
        return
    elif not isinstance(subject, type) or is_foreign_class(subject):
        yield subject


def _name(subject: object) -> str:
    if isinstance(subject, tuple):
        return f"({','.join(map(_name, subject))})"
    if subject is None or isinstance(subject, (str, types.Type)):
        return without_addresses(ascii(subject))
    owner = type(getattr(subject, "__self__", None)).__name__
    module = str(getattr(subject, "__module__", "")).replace("__mp_main__", "__main__")
    return ascii((owner, module, getattr(subject, "__name__", "")))
