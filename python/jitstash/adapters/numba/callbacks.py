"""The foreign callbacks that take types and values. A compile that runs one is not stored."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from numba.core import types
from numba.core.typing import templates

from . import describers
from .ownership import is_foreign_class, is_own_function
from .trace import Refusal, note


class _Watched:
    """Stands in a foreign class for one of its members, which Numba may call while it compiles."""

    def __init__(self, owner: type, name: str, original: Any) -> None:
        self.owner, self.name, self.original = owner, name, original
        if isinstance(original, FunctionType):
            functools.update_wrapper(self, original)

    def __get__(self, instance: object, cls: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        note(Refusal(f"{self.owner.__name__}.{self.name} runs while it compiles"))
        return self.call(receiver, arguments, keywords)

    def __reduce__(self) -> tuple[object, ...]:
        return operator.getitem, ((self.original,), 0)  # A pickled class needs no jitstash.

    def call(self, receiver: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.original(receiver, *arguments, **keywords)


class _TypeClassMethod(_Watched):
    def __get__(self, instance: object, cls: type | None = None) -> Any:
        return MethodType(self, cls or type(instance))

    def call(self, receiver: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.original.__get__(None, receiver)(*arguments, **keywords)


class _TypeProperty(_Watched):
    def __get__(self, instance: object, cls: type | None = None) -> Any:
        return self.original.__get__(None, cls) if instance is None else self(instance)

    def __set__(self, instance: object, value: object) -> None:
        if hasattr(self.original, "__set__"):
            self.original.__set__(instance, value)
        else:
            vars(instance)[self.name] = value

    def call(self, receiver: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not hasattr(self.original, "__set__") and self.name in vars(receiver):
            return vars(receiver)[self.name]
        return self.original.__get__(receiver, type(receiver))


def watch(subject: object, *, is_callback: bool) -> None:
    """See to it that a foreign class's code is a question whenever Numba calls it."""
    if isinstance(subject, type) and types.Type in subject.__mro__:
        for cls in filter(is_foreign_class, subject.__mro__):
            _watch_type_class(cls)
    elif is_callback and isinstance(subject, templates.AttributeTemplate):
        _watch_template(type(subject), "resolve")
    elif (
        is_callback and isinstance(subject, type) and templates.FunctionTemplate in subject.__mro__
    ):
        is_plain = subject.__bases__ in (_OVERLOAD_BASES, _INTRINSIC_BASES)
        if not is_plain or {"generic", "apply"} & vars(subject).keys():
            _watch_template(subject, "apply")


_OVERLOAD_BASES = (templates._OverloadFunctionTemplate,)
_INTRINSIC_BASES = (templates._IntrinsicTemplate,)


def is_asked_whole(template: type) -> bool:
    """Return whether a template's apply() is the question, and not the function within it."""
    return isinstance(vars(template).get("apply"), _Watched)


def _watch_template(cls: type, name: str) -> None:
    if isinstance(vars(cls).get(name), _Watched) or hasattr(cls, "_attr"):
        return  # An overload_method or overload_attribute only passes the question on.
    found = getattr(cls, name)
    setattr(cls, name, _Watched(cls, name, getattr(found, "original", found)))
    for other in ("__init__", "get_impl_key"):
        member = getattr(cls, other, None)
        if isinstance(member, FunctionType) and not is_own_function(member):
            setattr(cls, other, _Watched(cls, other, member))


def _watch_type_class(cls: type) -> None:
    if cls.__module__ in ("abc", "typing", "collections.abc"):
        return  # Other classes share these bases, which only declare what a subclass has.
    for name, member in list(vars(cls).items()):
        wrapper: Callable[[type, str, Any], _Watched]
        if isinstance(member, _Watched) or not describers.is_method(member):
            continue
        if name in _NOT_FOR_THE_COMPILER or inspect.isgetsetdescriptor(member):
            continue
        if isinstance(member, FunctionType):
            wrapper = _Watched
        elif isinstance(member, (classmethod, staticmethod)):
            wrapper = _TypeClassMethod
        else:
            wrapper = _TypeProperty
        setattr(cls, name, wrapper(cls, name, member))


# Python calls these to make a class or an instance, and __init__ follows.
_NOT_FOR_THE_COMPILER = ("__new__", "__init_subclass__", "__class_getitem__", "__annotate_func__")


def type_of(function: Callable[..., object]) -> Callable[..., object]:
    """Return what stands for a foreign `typeof_impl`."""

    def watched(value: object, context: object) -> object:
        note(Refusal("a foreign typeof runs while it compiles"))
        return function(value, context)

    watched.__wrapped__ = function  # type: ignore[attr-defined]
    return watched
