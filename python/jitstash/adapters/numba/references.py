"""Writes the questions of a manifest so that another process can ask them of its own objects."""

from __future__ import annotations

import inspect
import io
import pickle
from typing import Any

from numba.core import compiler, types
from numba.core.registry import cpu_target

from .embedded import has_identity
from .errors import Uncacheable
from .parts import Objects
from .questions import Question, known_flags
from .registrations import without_addresses
from .trace import Scope


class References:
    """Holds pickles, each of which can be read once the objects that it names have been reached.

    An object of the entry is named by its position. Types and questions recur, so each of those
    has a pickle of its own, which the others name by its number.
    """

    def __init__(self, objects: Objects, pickles: list[bytes]) -> None:
        self._objects, self._pickles = objects, pickles
        self._numbers: dict[int, tuple[int | None, object]] = {}
        self._loaded: dict[int, Any] = {}

    def add(self, value: object) -> int:
        if (number := self._numbers.get(id(value), (None,))[0]) is None:
            file = io.BytesIO()
            try:
                _Pickler(file, self, value).dump(value)
            except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
                raise Uncacheable("a callback is asked about an object without a name") from error
            number = len(self._pickles)
            self._pickles.append(file.getvalue())
            self._numbers[id(value)] = (number, value)
        return number

    def try_add(self, value: object) -> int | None:
        try:
            return self.add(value)
        except Uncacheable:
            return None

    def get(self, number: int) -> Any:
        if number not in self._loaded:
            unpickler = _Unpickler(io.BytesIO(self._pickles[number]))
            unpickler.references = self
            self._loaded[number] = unpickler.load()
        return self._loaded[number]

    def name_of(self, value: Any, *, is_whole: bool) -> object:
        """Return what stands for the value in a pickle, or None if it is pickled as usual."""
        if (position := self._objects.positions.get(id(value))) is not None:
            return position
        kind = type(value)
        if value is cpu_target.typing_context:
            return ("context",)
        if has_identity(value) or kind is types.ClassInstanceType:
            raise Uncacheable(f"a callback is asked about {without_addresses(repr(value))}")
        has_own_pickle = types.Type in kind.__mro__ or kind is compiler.Flags
        if not is_whole and (has_own_pickle or isinstance(value, Question)):
            return "pickle", self.add(value)
        if isinstance(value, Question):
            return "question", value.kind, value.callback, value.arguments, value.flags
        if kind is Scope:
            if (owner := value.owner()) is None:
                raise Uncacheable("the function is gone")
            return "scope", owner, value.arguments
        if kind is compiler.Flags:
            return "flags", value._values
        if kind is inspect.Parameter:  # An annotation can be anything, and Numba reads none.
            return "parameter", value.name, value.kind, value.default
        return (
            ("parameters", list(value.parameters.values())) if kind is inspect.Signature else None
        )

    def named(self, name: Any) -> object:
        match name:
            case int():
                return self._objects.subjects[name]
            case "pickle", number:
                return self.get(number)
            case "question", kind, callback, arguments, flags:
                return Question.kinds[kind].of(callback, arguments, flags)
            case "scope", owner, arguments:
                return owner.scope if isinstance(owner, Question) else Scope.of(owner, arguments)
            case "flags", values:
                flags = compiler.Flags()
                flags._values.update(values)
                return known_flags(flags)
            case "parameter", name, kind, default:
                return inspect.Parameter(name, kind, default=default)
            case "parameters", parameters:
                return inspect.Signature(parameters)
        return cpu_target.typing_context


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, references: References, whole: object) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._references, self._whole = references, whole

    def persistent_id(self, value: object) -> object:
        return self._references.name_of(value, is_whole=value is self._whole)


class _Unpickler(pickle.Unpickler):
    references: References

    def persistent_load(self, name: Any) -> object:
        return self.references.named(name)
