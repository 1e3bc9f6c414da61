"""The foreign callbacks that take types and values, and how each is asked and described."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from numba.core import datamodel, errors, types
from numba.core.registry import cpu_target
from numba.core.typing import templates

from . import describers, emission
from .ownership import is_foreign_class, is_own_function
from .questions import Answer, Question, ask, current_flags, identity
from .registrations import own_templates
from .trace import Refusal, Trace, note, thread

if TYPE_CHECKING:
    from .fingerprint import Fingerprint
    from .parts import Part


class Overload(Question, kind="overload"):
    """The callback is the template of an `@overload`, or of a `@register_jitable`."""

    @property
    def name(self) -> str:
        return f"the overload of {getattr(self.callback.key, '__name__', self.callback.key)}"

    def run(self) -> object:
        function, (arguments, keywords) = self.callback._overload_func, self.arguments
        try:
            inspect.signature(function).bind(*arguments, **keywords)
        except TypeError as error:
            raise errors.TypingError(str(error)) from error
        return function(*arguments, **keywords)

    def describe(self, walk: Fingerprint, value: Any) -> None:
        signature, function = value if isinstance(value, tuple) else (None, value)
        walk.values(signature, self.callback._strict)
        walk.code(function)
        walk.literals_of(function)
        walk.parameters(inspect.signature(self.callback._overload_func))
        options = self.callback._jit_options | {"inline": self.callback._inline}
        local_types = describers.without_ssa_names(options.get("locals") or {})
        describers.describe_options(walk, options | {"locals": local_types})

    def is_remembered(self, answer: Answer) -> bool:
        return answer.error is None and not isinstance(answer.value, tuple)

    def is_read_again(self) -> bool:
        return not self.callback._inline.is_never_inline


class Applies(Question, kind="applies"):
    """Numba calls an overload once more before it inlines it, only to see that it still applies."""

    def run(self) -> object:
        try:
            return None if self.callback._overload_func(*self.arguments) is None else True
        except Exception:  # Numba takes that for a no.
            return None


class _InlinedTemplate:
    """Stands for the template of a foreign overload, method or attribute in Numba's inliner."""

    def __init__(self, template: Any, overload: type) -> None:
        self._template, self._overload = template, overload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._template, name)

    def _overload_func(self, *arguments: object) -> object:
        question = Applies.of(self._overload, arguments, current_flags())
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


class Intrinsic(Question, kind="intrinsic"):
    """The callback is the template of an `@intrinsic`. Its answer has a callback of its own."""

    depends_on_flags = False

    def run(self) -> object:
        arguments, keywords = self.arguments
        found = self.callback._definition_func(cpu_target.typing_context, *arguments, **keywords)
        return found if found is None else (found[0], *map(emission.Emitter.of, found[1:]))

    def describe(self, walk: Fingerprint, value: Any) -> None:
        signature, emitter = value
        walk.values(signature)
        walk.parameters(inspect.signature(self.callback._definition_func))
        walk.callback(emitter)

    def is_remembered(self, answer: Answer) -> bool:
        return answer.value is not None


class Call(Question, kind="call"):
    """The callback is any other template that types a call."""

    def run(self) -> object:
        arguments, keywords = self.arguments
        template = self.callback(cpu_target.typing_context)
        return vars(self.callback)["apply"].original(template, arguments, keywords)

    def describe(self, walk: Fingerprint, value: Any) -> None:
        walk.values(value, self.callback.key)


class Attribute(Question, kind="attribute"):
    """The callback is an instance of a template that types attributes."""

    def run(self) -> object:
        return vars(type(self.callback))["resolve"].original(self.callback, *self.arguments)


class TypeOf(Question, kind="typeof"):
    """The callback gives the type of a constant."""

    is_shared = True
    depends_on_flags = False

    def run(self) -> object:
        return self.callback.__wrapped__(*self.arguments)


class Model(Question, kind="model"):
    """The callback makes the data model of a type, and Numba remembers the model."""

    is_shared = True
    depends_on_flags = False

    def run(self) -> object:
        return datamodel.default_manager.lookup(*self.arguments)

    def describe(self, walk: Fingerprint, value: Any) -> None:
        base = next(cls for cls in type(value).__mro__ if not is_foreign_class(cls))
        own = (cls for cls in type(value).__mro__ if is_foreign_class(cls))
        names = {name for cls in own for name in vars(cls) if not name.startswith("_")}
        if overridden := sorted(names & set(dir(base))):
            walk.problem(f"the data model {type(value).__name__} overrides {overridden[0]}")
        walk.values(base)
        for name, member in sorted(vars(value).items()):
            if name not in ("_dmm", "_models", "_value_type", "_data_type", "_jitstash_trace"):
                walk.values(name, member.fe_type if hasattr(member, "_dmm") else member)


class Method(Question, kind="method"):
    """The callback is a foreign class of types, and the question names a method or property."""

    is_shared = True
    depends_on_flags = False

    @property
    def name(self) -> str:
        return f"{self.callback.__name__}.{self.arguments[0]}"

    def run(self) -> object:
        name, receiver, arguments, keywords = self.arguments
        return vars(self.callback)[name].call(receiver, arguments, keywords)

    def describe(self, walk: Fingerprint, value: Any) -> None:
        # Equal types have equal hashes, and the number itself differs between processes.
        if self.arguments[0] != "__hash__":
            walk.values(value)

    def parts_of(self, value: Any) -> tuple[Part, ...]:
        # Numba reads a type's key whenever it hashes the type.
        latest = self.latest_shared
        if latest and not latest.answer.error and identity(latest.answer.value) == identity(value):
            return latest.answer.parts
        return super().parts_of(value)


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
        return self.original(receiver, *arguments, **keywords)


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
            question = Attribute.of(receiver, arguments, current_flags())
        else:
            watch(type(receiver), is_callback=True)
            given, named = (*arguments, *keywords.values())
            question = Call.of(type(receiver), (tuple(given), dict(named)), current_flags())
        return ask(trace, question, run).result()


class _TypeMethod(_Watched):
    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        trace = thread.trace
        if trace is None or trace.in_callback:
            return self.call(receiver, arguments, keywords)
        question = Method.of(self.owner, (self.name, receiver, arguments, keywords), None)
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
    setattr(cls, name, _TemplateMethod(cls, name, getattr(cls, name)))
    for other in ("__init__", "get_impl_key"):
        member = getattr(cls, other, None)
        if isinstance(member, FunctionType) and not is_own_function(member):
            setattr(cls, other, _Unaskable(cls, other, member))


def _watch_type_class(cls: type) -> None:
    if cls.__module__ in ("abc", "typing", "collections.abc"):
        return  # Other classes share these bases, which only declare what a subclass has.
    for name, member in list(vars(cls).items()):
        wrapper: Callable[[type, str, Any], _Watched]
        if isinstance(member, _Watched) or not describers.is_method(member):
            continue
        if name in _NOT_FOR_THE_COMPILER or inspect.isgetsetdescriptor(member):
            continue
        if name in ("__init__", "__setattr__", "__delattr__"):
            wrapper = _Unaskable
        elif isinstance(member, FunctionType):
            wrapper = _TypeMethod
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
        if (trace := thread.trace) is None or trace.in_callback:
            return function(value, context)
        question = TypeOf.of(watched, (value, context), None)
        return ask(trace, question, question.run).result()

    watched.__wrapped__ = function  # type: ignore[attr-defined]
    return watched
