"""Describes, by content, everything that Numba would read to compile a function.

The description is a graph. Each object with an identity (function, dispatcher, class, type) is a
node, numbered in the order in which it was reached. Equal descriptions number their objects
alike, so a stored entry can refer to a live object by its position.
"""

from __future__ import annotations

import builtins
import ctypes
import enum
import functools
import hashlib
import inspect
import logging
import re
import struct
from collections.abc import Iterable, Mapping
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
from llvmlite import ir

from . import bytecode, objects
from .extensions import CORE_PACKAGES, Extension, Extensions, home_of, is_known

_LARGEST_FROZEN_ARRAY = 10**6  # Numba refers to a larger one by its address.
_MOST_VALUES = 200_000
# With these, code that runs at compile time can read what the fingerprint cannot see.
_ESCAPES = frozenset({"__import__", "eval", "exec", "globals", "input", "open", "vars"})
_UNBOUND = object()
_DEFAULTS = bytecode.Read(in_cell=True, name="a default", attributes=())


class Uncacheable(Exception):
    """The function must be compiled, and not stored. The message says why."""


class Node:
    __slots__ = ("children", "problems", "reads", "subject", "words")

    def __init__(self, subject: object) -> None:
        self.subject = subject
        self.words: list[str] = []
        self.children: list[Node] = []
        self.problems: list[str] = []
        # For a function: each global and cell that it reads, with the words and objects found.
        self.reads: dict[bytecode.Read, tuple[str, list[object]]] = {}


class Fingerprint:
    """Walks live objects. What it does not understand becomes a problem of the node at hand."""

    def __init__(self, extensions: Extensions) -> None:
        self.nodes: list[Node] = []
        self.positions: dict[int, int] = {}
        self.holds_data = False  # More than a small table was captured.
        self.runs_foreign_code = False  # Not just compiled: run by the compiler.
        self.addresses: dict[int, int] = {}
        self._extensions = extensions
        self._node = Node(None)
        self._described = 0
        self._values = 0
        self._data_bytes = 0

    def add(self, *values: object) -> Node:
        """Describe the values and all that they lead to, under a new node."""
        top = self._node = Node(None)
        self.nodes.append(top)
        self._described += 1
        self.values(*values)
        while self._described < len(self.nodes):
            self._node = self.nodes[self._described]
            self._described += 1
            self._describe(self._node.subject)
        return top

    def digest(self) -> bytes:
        content = hashlib.sha256()
        for node in self.nodes:
            children = [self.positions[id(child.subject)] for child in node.children]
            content.update(f"{' '.join(node.words)}{children}\n".encode(errors="backslashreplace"))
        return content.digest()

    def reachable(self, starts: Iterable[Node]) -> list[Node]:
        found = dict.fromkeys(starts)
        queue = list(found)
        for node in queue:
            fresh = [child for child in dict.fromkeys(node.children) if child not in found]
            found.update(dict.fromkeys(fresh))
            queue += fresh
        return queue

    def problem(self, reason: str) -> None:
        self._node.problems.append(reason)
        self._node.words.append("?")

    def values(self, *values: object) -> None:
        for value in values:
            self._value(value)

    def captured(self, value: object, small: int) -> None:
        """Describe a value that Numba may copy into the code."""
        before = self._data_bytes
        self._value(value)
        self.holds_data |= self._data_bytes - before > small

    def _word(self, word: str, data_bytes: int = 0) -> None:
        self._node.words.append(word)
        self._data_bytes += data_bytes

    def _link(self, subject: object) -> None:
        if id(subject) not in self.positions:
            self.positions[id(subject)] = len(self.nodes)
            self.nodes.append(Node(subject))
        self._node.children.append(self.nodes[self.positions[id(subject)]])
        self._word("@")

    def _value(self, value: Any) -> None:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise Uncacheable(f"it reaches more than {_MOST_VALUES} values")
        kind = type(value)
        if kind is str or kind is bytes:
            self._word(ascii(value), len(value))
        elif value is None or kind is bool or value is Ellipsis or value is NotImplemented:
            self._word(repr(value))
        elif kind is int:
            self._word(hex(value), 8)
        elif kind is float or kind is complex:  # repr() hides the sign and payload of a NaN.
            self._word(f"{kind.__name__}:{struct.pack('2d', value.real, value.imag).hex()}", 8)
        elif objects.describer_for(value) or isinstance(value, (FunctionType, type)):
            self._link(value)
        elif isinstance(value, (np.ndarray, np.generic)):
            self._array(value)
        elif not self._container(value) and not self._library_value(value):
            self.problem(f"it uses an object of type {kind.__module__}.{kind.__qualname__}")

    def _array(self, value: Any) -> None:
        array = np.asarray(value)
        if array.dtype.hasobject:
            self.problem("it uses an array of Python objects")
        elif array.nbytes > _LARGEST_FROZEN_ARRAY or not array.flags.forc:
            self.problem("it uses a global array that is over 1 MB or not contiguous")
        else:
            self.values(type(value), array.dtype, array.flags.aligned)
            content = hashlib.sha256(array.tobytes(order="A")).hexdigest()
            self._word(f"{array.shape}{array.strides}{content}", array.nbytes)

    def _container(self, value: Any) -> bool:
        kind = type(value)
        items: Iterable[object]
        if isinstance(value, enum.Enum):
            items = (value.name, value.value)
        elif isinstance(value, (tuple, list)):
            items = value
        elif isinstance(value, (dict, MappingProxyType)):
            items = value.items()
        elif isinstance(value, (set, frozenset)):
            items = sorted(value, key=lambda item: objects.without_addresses(repr(item)))
        elif isinstance(value, (slice, range)):
            items = (value.start, value.stop, value.step)
        elif kind is functools.partial:
            items = (value.func, value.args, value.keywords)
        elif kind is property:
            items = (value.fget, value.fset)
        elif kind is functools.cached_property:
            items = (value.func,)
        elif kind in (staticmethod, classmethod, functools._lru_cache_wrapper):
            items = (value.__wrapped__,)
        else:
            return False
        if kind.__module__ == "builtins":
            self._word(kind.__name__)
        else:
            self._link(kind)
        self._word("(")
        self.values(*items)
        self._word(")")
        return True

    def _library_value(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            self._module(value)
        elif isinstance(value, np.dtype):
            self._word(ascii((value, value.str, value.alignment)))
        elif isinstance(value, (ir.Type, ir.Constant)):
            self._word(ascii(str(value)))
        elif isinstance(value, re.Pattern):
            self.values("pattern", value.pattern, value.flags)
        elif isinstance(value, logging.Logger) or type(value).__module__ == "typing":
            self._word(ascii(getattr(value, "name", None) or repr(value)))
        elif (parts := objects.parts_of(value)) is not None:
            self.values(type(value), parts)
        elif callable(value) and hasattr(value, "__name__") and is_known(home_of(value)):
            self._library_callable(value)
        elif isinstance(value, MethodType):
            self.values("method", value.__func__, value.__self__)
        else:
            return False
        return True

    def _module(self, module: ModuleType) -> None:
        name = module.__name__
        if is_known(name, CORE_PACKAGES) and not name.endswith(".config"):
            self._word(f"module:{name}")
        else:
            self.problem(f"it uses the module {name} as a value")

    def _library_callable(self, value: Any) -> None:
        name = getattr(value, "__qualname__", value.__name__)
        if name in _ESCAPES and getattr(builtins, name) is value:
            self.problem(f"code that runs while it compiles calls {name}()")
        elif isinstance(value, np.ufunc) and not objects.is_library_ufunc(value):
            self.problem(f"it uses the ufunc {name}, which is not NumPy's or SciPy's")
        self._word(f"{home_of(value)}:{name}")
        owner = value.__self__ if isinstance(value, (MethodType, BuiltinFunctionType)) else None
        # Numba has a generator of its own behind random.random and numpy.random.rand.
        if not isinstance(owner, ModuleType) and "random" not in type(owner).__module__:
            self._value(owner)
        self._extensions_of(value)

    def _extensions_of(self, subject: object) -> None:
        for extension in self._extensions.of(subject):
            self.extension(extension)

    def extension(self, extension: Extension) -> None:
        self.runs_foreign_code |= not objects.is_jitable(extension.code)
        self.values(extension.kind, extension.subjects, extension.code)

    def _describe(self, subject: Any) -> None:
        if describe := objects.describer_for(subject):
            describe(self, subject)
        elif isinstance(subject, FunctionType):
            self._function(subject)
        else:
            self._class(subject)
        self._extensions_of(subject)

    def _function(self, function: FunctionType) -> None:
        home, summary = home_of(function), bytecode.summarize(function.__code__)
        # A spawned worker knows the main module under another name.
        self.values(home.replace("__mp_main__", "__main__"), function.__qualname__, summary.digest)
        known = is_known(home)
        # A library's decorator gives its wrapper the name of the user's function.
        if (
            known
            and "<locals>" not in function.__qualname__
            and is_known(home_of(inspect.unwrap(function)))
        ):
            self.values(*objects.settings_frozen_by(function))
            return
        self._read(function, _DEFAULTS)
        self._value({k: v for k, v in vars(function).items() if not k.startswith("_jitstash")})
        for read in summary.reads:
            if read.in_cell or not known:
                self._read(function, read)
        for module in () if known else summary.imports:
            if not is_known(module, CORE_PACKAGES):
                self.problem(f"{function.__qualname__} imports {module} while it compiles")

    def _read(self, function: FunctionType, read: bytecode.Read) -> None:
        value = _look_up(function, read)
        if value is _UNBOUND:
            self._word("unbound")
            return
        node = self._node
        words, children, problems = len(node.words), len(node.children), len(node.problems)
        self.captured(value, objects.SMALL_CAPTURE if read.in_cell else objects.SMALL_TABLE)
        found = [child.subject for child in node.children[children:]]
        node.reads[read] = (" ".join(node.words[words:]), found)
        where = f" ({read.name} in {function.__qualname__})"
        node.problems[problems:] = [problem + where for problem in node.problems[problems:]]

    def _class(self, cls: type) -> None:
        home = home_of(cls)
        if issubclass(cls, (ctypes._Pointer, ctypes.Array)):  # Their module is the first user's.
            self.values(cls.__name__, getattr(cls, "_type_", None))
        elif is_known(home) and "<locals>" not in cls.__qualname__ and objects.is_static(cls):
            self._word(f"{home}:{cls.__qualname__}")
        else:
            members: Mapping[str, object] = objects.class_members(cls)
            self.values(objects.class_name(cls), cls.__bases__)
            self.captured(members, objects.SMALL_TABLE)


def _look_up(function: FunctionType, read: bytecode.Read) -> object:
    """Return the value that Numba would freeze: the name, followed through modules."""
    if read is _DEFAULTS:
        return function.__defaults__, function.__kwdefaults__
    if read.in_cell:
        cells = function.__closure__ or ()
        try:
            value = cells[function.__code__.co_freevars.index(read.name)].cell_contents
        except ValueError:
            return _UNBOUND
    else:
        value = function.__globals__.get(read.name, vars(builtins).get(read.name, _UNBOUND))
    for attribute in read.attributes:
        if not isinstance(value, ModuleType):
            break
        value = getattr(value, attribute, _UNBOUND)
    return value
