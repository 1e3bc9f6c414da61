"""Asks and describes each kind of foreign callback that takes types and values."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from numba.core import datamodel, errors
from numba.core.registry import cpu_target

from . import describers, emission
from .ownership import is_foreign_class
from .questions import Answer, Question, identity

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
            describers.describe_member(walk, self.arguments[0], value)

    def parts_of(self, value: Any) -> tuple[Part, ...]:
        # Numba reads a type's key whenever it hashes the type.
        latest = self.latest_shared
        if latest and not latest.answer.error and identity(latest.answer.value) == identity(value):
            return latest.answer.parts
        return super().parts_of(value)
