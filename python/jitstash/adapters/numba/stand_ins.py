"""Notices a rewrite's use of the objects that it is given, or of those that stand for them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from numba.core import compiler, utils

# Python calls these without reading an attribute of the object.
_OPERATORS = (
    *("__setattr__", "__delattr__", "__getitem__", "__setitem__", "__delitem__", "__contains__"),
    *("__iter__", "__reversed__", "__len__", "__eq__", "__ne__", "__hash__", "__or__", "__ror__"),
    *("__ior__", "__repr__", "__str__", "__call__"),
)
_UNWATCHED = {
    compiler.StateDict: ("typingctx", "typemap"),
    utils.UniqueDict: ("values",),
}


class Unknown(BaseException):
    """A check's rewrite has used something that only a compile has."""


class Watch:
    """Notices the first use of some objects, and from then on leaves them as they were."""

    of_object: dict[int, Watch] = {}  # noqa: RUF012 - All watches share it.

    def __init__(self, objects: Iterable[object], *, is_check: bool) -> None:
        self.was_used, self._is_check = False, is_check
        self._classes: list[tuple[object, type]]
        self._classes = [(one, type(one)) for one in objects]

    def __enter__(self) -> None:
        for one, cls in self._classes:
            Watch.of_object[id(one)] = self
            if cls is not TypeOfClass:
                object.__setattr__(one, "__class__", _watched_class(cls))

    def __exit__(self, *_: object) -> None:
        for one, cls in self._classes:
            del Watch.of_object[id(one)]
            object.__setattr__(one, "__class__", cls)
        self._classes = []

    def note_use(self) -> None:
        self.was_used = True
        if self._is_check:
            raise Unknown
        self.__exit__()


@functools.cache
def _watched_class(cls: type) -> type:
    def read(self: object, name: str) -> object:
        if name == "__class__":
            return cls
        if name not in _UNWATCHED.get(cls, ()):
            _use(self)
        elif cls is compiler.StateDict:
            return dict.get(self, name)  # type: ignore[call-overload]
        return object.__getattribute__(self, name)

    def watched(name: str) -> Callable[..., object]:
        def call(self: object, *arguments: object) -> object:
            _use(self)
            return getattr(cls, name)(self, *arguments)

        return call

    found = (name for name in _OPERATORS if any(vars(base).get(name) for base in cls.__mro__))
    members = {name: watched(name) for name in found}
    members["__new__"] = lambda _, *given, **named: cls(*given, **named)
    return type(cls.__name__, (cls,), members | {"__getattribute__": read, "__slots__": ()})


class TypeOfClass:
    """Stands in a check for one of Numba's types, of which only the class is known."""

    def __init__(self, cls: type) -> None:
        object.__setattr__(self, "cls", cls)

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "cls") if name == "__class__" else _use(self)


def _use(used: object, *_: object, **__: object) -> None:
    if watch := Watch.of_object.get(id(used)):
        watch.note_use()


for _name in _OPERATORS:
    setattr(TypeOfClass, _name, _use)
