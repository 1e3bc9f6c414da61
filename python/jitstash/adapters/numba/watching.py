"""Stands between Numba and foreign classes or functions, so that each call becomes a question."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from numba.core import types
from numba.core.registry import cpu_target
from numba.core.typing import templates

from . import callbacks, describers
from .ownership import is_foreign_class, is_own_function
from .questions import ask, current_flags
from .registrations import own_templates
from .trace import Refusal, Trace, note, thread

_OVERLOAD_BASES = (templates._OverloadFunctionTemplate,)
_INTRINSIC_BASES = (templates._IntrinsicTemplate,)
# Python calls these to make a class or an instance, and __init__ follows.
_NOT_FOR_THE_COMPILER = ("__new__", "__init_subclass__", "__class_getitem__", "__annotate_func__")


class _Watched:
    """Stands in a foreign class for one of its members, which Numba may call while it compiles."""

    def __init__(self, owner: type, name: str, original: Any) -> None:
        self.owner, self.name, self.original = owner, name, original
        if isinstance(original, FunctionType):
            functools.update_wrapper(self, original)

    def __get__(self, instance: object, cls: type | None = None) -> Any:
        is_for_numba = instance is not None and self._is_for_numba()
        return MethodType(self, instance) if is_for_numba else self.original.__get__(instance, cls)

    def _is_for_numba(self) -> bool:
        """Return whether the compiler wants the member. All others get it as it was."""
        return thread.trace is not None and not thread.trace.in_callback

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return self.call(receiver, arguments, keywords)

    def __reduce__(self) -> tuple[object, ...]:
        return operator.getitem, ((self.original,), 0)  # A pickled class needs no jitstash.

    def call(self, receiver: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.original.__get__(receiver, type(receiver))(*arguments, **keywords)


class _Unaskable(_Watched):
    """This member changes the object that it is called on, so a check cannot call it."""

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if (trace := thread.trace) is not None and not trace.in_callback:
            note(Refusal(f"Numba calls {self.owner.__name__}.{self.name} while it compiles"))
        return self.call(receiver, arguments, keywords)


class _TemplateMethod(_Watched):
    def _is_for_numba(self) -> bool:
        return thread.trace is not None

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        trace = thread.trace
        run = functools.partial(self.call, receiver, arguments, keywords)
        # An override may call this one.
        is_outermost = inspect.getattr_static(type(receiver), self.name) is self
        if trace is None or receiver.context is not cpu_target.typing_context or not is_outermost:
            return run()
        if self.name == "resolve":
            question = callbacks.Attribute.of(receiver, arguments, current_flags())
        else:
            watch(type(receiver), is_callback=True)
            given, named = (*arguments, *keywords.values())
            question = callbacks.Call.of(
                type(receiver), (tuple(given), dict(named)), current_flags()
            )
        return ask(trace, question, run).result()


class _TypeMethod(_Watched):
    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        trace = thread.trace
        if trace is None or trace.in_callback:
            return self.call(receiver, arguments, keywords)
        question = callbacks.Method.of(self.owner, (self.name, receiver, arguments, keywords), None)
        run = functools.partial(self.call, receiver, arguments, keywords)
        return ask(trace, question, run).result()


class _TypeClassMethod(_TypeMethod):
    def __get__(self, instance: object, cls: type | None = None) -> Any:
        is_value = instance is None and isinstance(self.original, staticmethod)
        if is_value or not self._is_for_numba():
            return self.original.__get__(instance, cls)
        return MethodType(self, cls or type(instance))

    def call(self, receiver: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.original.__get__(None, receiver)(*arguments, **keywords)


class _TypeProperty(_TypeMethod):
    def __get__(self, instance: object, cls: type | None = None) -> Any:
        return self.original.__get__(None, cls) if instance is None else self(instance)

    def __set__(self, instance: object, value: object) -> None:
        if hasattr(self.original, "__set__"):
            self.original.__set__(instance, value)
        else:
            vars(instance)[self.name] = value

    def __delete__(self, instance: object) -> None:
        if hasattr(self.original, "__delete__"):
            self.original.__delete__(instance)
        else:
            del vars(instance)[self.name]

    def call(self, receiver: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not hasattr(self.original, "__set__") and self.name in vars(receiver):
            return vars(receiver)[self.name]
        return self.original.__get__(receiver, type(receiver))


def watch(subject: object, *, is_callback: bool) -> None:
    """See to it that a foreign class's code is a question whenever Numba calls it."""
    if isinstance(subject, type) and types.Type in subject.__mro__:
        for cls in filter(is_foreign_class, subject.__mro__):
            if types.Type in cls.__mro__:
                _watch_type_class(cls)
    elif is_callback and isinstance(subject, templates.AttributeTemplate):
        _watch_template(type(subject), "resolve")
    elif (
        is_callback and isinstance(subject, type) and templates.FunctionTemplate in subject.__mro__
    ):
        is_plain = subject.__bases__ in (_OVERLOAD_BASES, _INTRINSIC_BASES)
        if not is_plain or {"generic", "apply"} & vars(subject).keys():
            _watch_template(subject, "apply")


def is_asked_whole(template: type) -> bool:
    """Return whether a template's apply() is the question, and not the function within it."""
    return isinstance(vars(template).get("apply"), _Watched)


def _watch_template(cls: type, name: str) -> None:
    if isinstance(vars(cls).get(name), _Watched) or hasattr(cls, "_attr"):
        return  # An overload_method or overload_attribute only passes the question on.
    setattr(cls, name, _TemplateMethod(cls, name, getattr(cls, name)))
    for other in ("__init__", "get_impl_key"):
        member = getattr(cls, other, None)
        if isinstance(member, FunctionType) and not is_own_function(member):
            setattr(cls, other, _Unaskable(cls, other, member))


def _watch_type_class(cls: type) -> None:
    """Watch the class's members. A mixin has other users, so its members are overridden here."""
    for name, member in describers.foreign_members(cls).items():
        wrapper: Callable[[type, str, Any], _Watched]
        if isinstance(member, _Watched) or not describers.is_method(member):
            continue
        if name in _NOT_FOR_THE_COMPILER or inspect.isgetsetdescriptor(member):
            continue
        if name in ("__init__", "__setattr__", "__delattr__"):
            wrapper = _Unaskable
        elif callable(member) and not isinstance(member, staticmethod):
            wrapper = _TypeMethod
        elif isinstance(member, (classmethod, staticmethod)):
            wrapper = _TypeClassMethod
        else:
            wrapper = _TypeProperty
        setattr(cls, name, wrapper(cls, name, member))


def type_of(function: Callable[..., object]) -> Callable[..., object]:
    """Return what stands for a foreign `typeof_impl`."""

    def watched(value: object, context: object) -> object:
        if (trace := thread.trace) is None or trace.in_callback:
            return function(value, context)
        question = callbacks.TypeOf.of(watched, (value, context), None)
        return ask(trace, question, question.run).result()

    watched.__wrapped__ = function  # type: ignore[attr-defined]
    return watched


class _InlinedTemplate:
    """Stands for the template of a foreign overload, method or attribute in Numba's inliner."""

    def __init__(self, template: Any, overload: type) -> None:
        self._template, self._overload = template, overload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._template, name)

    def _overload_func(self, *arguments: object) -> object:
        question = callbacks.Applies.of(self._overload, arguments, current_flags())
        return ask(thread.trace or Trace(), question, question.run).result()


def inliner_info(original: Any, self: Any, state: Any, expr: Any) -> Any:
    """Wrap the methods with which Numba's inliner finds the templates of an expression."""
    found = original(self, state, expr)
    if not found or not found[0] or state.typingctx is not cpu_target.typing_context:
        return found
    return [_for_inliner(template) for template in found[0]], *found[1:]


def _for_inliner(template: Any) -> Any:
    inline = getattr(template, "_inline", None)
    if inline is None or inline.is_never_inline or thread.trace is None:
        return template
    overload = template
    if getattr(template, "__bases__", ()) != _OVERLOAD_BASES:
        kind = cpu_target.typing_context._lookup_global(template._overload_func)
        overload = kind.templates[0] if kind else template
    return template if id(overload) in own_templates else _InlinedTemplate(template, overload)
