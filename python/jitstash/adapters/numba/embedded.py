"""Makes the pickles within compiled code name live objects and places, through tokens.

Numba would copy a class of the main module into the code, methods and their globals included, and
would name the file and line of the install that compiled it. A load binds each token afresh.
"""

from __future__ import annotations

import io
import os
import re
import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.cloudpickle import cloudpickle
from numba.core import ir, serialize, types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.np.ufunc.dufunc import DUFunc

from . import bytecode
from .errors import Conflict, Uncacheable
from .ownership import NUMBA_DIRECTORY, is_foreign_class, is_own_file, is_own_function
from .trace import Refusal, Untraced, note, thread

if TYPE_CHECKING:
    from .parts import Objects

_TOKEN = re.compile(rb"jitstash:[0-9a-f]{24}")

# A place's source has a (position or None, file, line or its rank) for each line that it may be.
PlaceSource = list[tuple[int | None, str, int]]
Source = int | tuple[PlaceSource, str]  # It is an object's position, or a place and its function.
_WITHIN_NUMBA = -1

_bound: dict[str, Any] = {}
_tokens: dict[object, str] = {}


class _Place(NamedTuple):
    """Numba shows this in the traceback of an exception from compiled code."""

    function: str
    file: str
    line: int


def bound_to(token: str) -> object:
    """Pickles call this function by its name."""
    found = _bound[token]
    if not isinstance(found, _Place):
        return found
    name = ir.Loc(found.file, found.line)._raw_function_name()
    return name or found.function, found.file, found.line


def has_identity(value: object) -> bool:
    """Return whether a copy of the value, which a pickle would hold, could not stand for it."""
    if isinstance(value, (type, FunctionType)):
        is_foreign = (
            is_foreign_class(value) if isinstance(value, type) else not is_own_function(value)
        )
        return is_foreign and not cloudpickle._should_pickle_by_reference(value)
    bases = type(value).__mro__  # isinstance() is slow with Numba's abstract classes.
    return any(kind in bases for kind in _WITH_IDENTITY)


_WITH_IDENTITY = (Dispatcher, CFunc, DUFunc, _Intrinsic, types.ClassType, types.DeferredType)


class _Pickler(serialize.NumbaPickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        is_place = isinstance(value, _Place)
        if not (is_place or has_identity(value) or type(value) is types.ClassInstanceType):
            return super().reducer_override(value)
        token = _tokens.setdefault(
            value if is_place else id(value), f"jitstash:{os.urandom(12).hex()}"
        )
        _bound[token] = value
        return bound_to, (token,)


def _is_for_this_process() -> bool:
    """Code that is compiled ahead of time links JIT code, and must run without jitstash."""
    if thread.trace is not None and "numba.pycc" in sys.modules:
        note(Refusal("the program compiles ahead of time with numba.pycc"))
        return False
    return thread.trace is not None


def dumps(original: Any, value: object) -> bytes:
    """Wrap numba.core.serialize.dumps."""
    if (
        not _is_for_this_process()
        or sys._getframe(2).f_globals["__name__"] != "numba.core.pythonapi"
    ):
        return bytes(original(value))
    file = io.BytesIO()
    with Untraced():
        _Pickler(file, protocol=4).dump(value)
    return file.getvalue()


def serialize_object(original: Any, self: Any, obj: object) -> Any:
    variable = original(self, obj)
    vars(self.module).setdefault("_jitstash_pickles", {})[variable.name] = obj
    return variable


def build_excinfo_struct(original: Any, self: Any, *arguments: Any, **keywords: Any) -> Any:
    exception, values, place = original(self, *arguments, **keywords)
    return exception, values, _Place(*place) if place and _is_for_this_process() else place


def source_of_place(file: str, line: int, objects: Objects) -> PlaceSource:
    """Return how another install finds the line: by its rank in a function, or within Numba."""
    if file.startswith(NUMBA_DIRECTORY) and is_own_file(file):
        return [(_WITHIN_NUMBA, file.removeprefix(NUMBA_DIRECTORY), line)]
    found: PlaceSource = []
    for position, function in objects.code.items():
        lines = (
            bytecode.summarize(function.__code__).lines
            if function.__code__.co_filename == file
            else ()
        )
        if line in lines:
            found.append((position, "", lines.index(line)))
    # The functions that Numba generates have this file name too.
    return found if found and file != "<string>" else [*found, (None, file, line)]


def place_from(source: PlaceSource, objects: Objects) -> tuple[str, int]:
    """Return the file and line. Raise Conflict if the lines that it may be have moved apart."""
    places = set()
    for position, file, line in source:
        if position is None or position == _WITHIN_NUMBA:
            places.add((file if position is None else NUMBA_DIRECTORY + file, line))
        else:
            code = objects.subjects[position].__code__
            places.add((code.co_filename, bytecode.summarize(code).lines[line]))
    if len(places) > 1:
        raise Conflict
    return places.pop()


def sources_in(object_code: bytes, objects: Objects) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for token in {found.decode() for found in _TOKEN.findall(object_code)} & _bound.keys():
        value = _bound[token]
        if isinstance(value, _Place):
            sources[token] = (source_of_place(value.file, value.line, objects), value.function)
        elif id(value) in objects.positions:
            sources[token] = objects.positions[id(value)]
        else:
            raise Uncacheable("it holds an object that was made while it compiled")
    return sources


def bindings_for(sources: dict[str, Source], objects: Objects) -> dict[str, object]:
    """Return what each token stands for here. Raise Conflict if it stands for something else."""
    bindings: dict[str, object] = {}
    for token, source in sources.items():
        if isinstance(source, int):
            bindings[token] = objects.subjects[source]
            is_same = _bound.get(token, bindings[token]) is bindings[token]
        else:
            bindings[token] = _Place(source[1], *place_from(source[0], objects))
            is_same = _bound.get(token, bindings[token]) == bindings[token]
        if not is_same:
            raise Conflict
    return bindings


def bind(bindings: dict[str, object]) -> None:
    _bound.update(bindings)
