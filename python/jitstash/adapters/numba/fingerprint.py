"""Describes, by content, the values that Numba freezes into code.

The description is a graph. Each object with an identity (function, dispatcher, class, type) is a
node, numbered in the order in which it was reached. Equal descriptions number their objects
alike, so a stored entry can refer to a live object by its position.

Only a function that Numba compiles is described by its code. Any other is a name, and whatever
makes it callable from compiled code is a callback, whose answers are described by themselves.
"""

from __future__ import annotations

import builtins
import enum
import hashlib
import inspect
import itertools
from collections.abc import Iterable
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from ..common.privacy import SMALL_TABLES
from . import bytecode, describers, registrations, snapshots
from .errors import Uncacheable
from .ownership import cells_of, is_own_function

_LARGEST_FROZEN_ARRAY = 10**6  # Numba refers to a larger one by its address.
_MOST_VALUES = 200_000
_SMALL_CAPTURE = 256  # Tables are mostly globals, so a closure may hold less.
_UNBOUND = object()
_DEFAULTS = bytecode.Read(in_cell=True, name="a default", attributes=())


class Role(enum.Enum):
    VALUE = "@"
    CODE = "code"  # Numba compiles this function.
    CALLBACK = "callback"  # Questions go to this object, which is not described.


class Node:
    __slots__ = ("children", "reached_by", "reads", "role", "subject", "values", "words")

    def __init__(self, subject: object, role: Role, reached_by: object = None) -> None:
        self.subject: Any = subject
        self.reached_by = reached_by
        self.role = role
        self.words: list[str] = []
        self.children: list[Node] = []
        # For code, this has each global and cell that it reads, with the words and objects found.
        self.reads: dict[bytecode.Read, tuple[str, list[object]]] = {}
        self.values: snapshots.Reads | None = None


class Fingerprint:
    """Walks live objects. What it does not understand is a problem, which forbids caching."""

    def __init__(self) -> None:
        self.top = self._node = Node(None, Role.VALUE)
        self.nodes: list[Node] = []
        self.problems: list[str] = []
        self.addresses: dict[int, int] = {}
        self.mutable: list[str] = []  # A compile changes these, and nothing else.
        self.module_reads: set[tuple[str, str]] = set()
        self.data: dict[str, int] = {}  # This has the size of each captured value, by content.
        self._numbers: dict[tuple[int, Role], int] = {}
        self._reading: Any = None  # This is the read and the function that led here.
        self._values = 0
        self._data_bytes = self._array_bytes = 0

    def finish(self) -> None:
        """Describe all that the values so far lead to."""
        for node in self.nodes:  # The list grows meanwhile.
            self._node, self._reading = node, node.reached_by
            if node.role is Role.CODE:
                self._code(node.subject)
            elif node.role is Role.VALUE:
                describers.describe(self, node.subject)
        self._node = self.top

    def content(self) -> bytes:
        text = "\n".join(" ".join(node.words) for node in (self.top, *self.nodes))
        return hashlib.sha256(text.encode(errors="backslashreplace")).digest()

    def problem(self, reason: str) -> None:
        if self._reading is not None:
            read, function = self._reading
            reason += f" ({read.name} in {function.__qualname__})"
        self.problems.append(reason)
        self.word("?")

    def word(self, word: str, data_bytes: int = 0) -> None:
        self._node.words.append(word)
        self._data_bytes += data_bytes

    def values(self, *values: object) -> None:
        for value in values:
            self._value(value)

    def captured(
        self, value: object, *, is_global: bool = False, only_arrays: bool = False
    ) -> None:
        """Describe a value that Numba may copy into the code."""
        words, data_bytes, array_bytes = len(self._node.words), self._data_bytes, self._array_bytes
        self._value(value)
        if (
            size := self._array_bytes - array_bytes
            if only_arrays
            else self._data_bytes - data_bytes
        ):
            is_table = is_global or size <= _SMALL_CAPTURE
            self.data[" ".join(self._node.words[words:])] = size + (0 if is_table else SMALL_TABLES)

    def link(self, subject: object, role: Role = Role.VALUE) -> None:
        number = self._numbers.setdefault((id(subject), role), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(Node(subject, role, self._reading))
        self._node.children.append(self.nodes[number])
        self.word(f"{role.value}{number}")

    def code(self, function: object) -> None:
        if type(function) is FunctionType and "__numba__" not in vars(function):
            self.link(function, Role.CODE)
        else:
            self.problem(f"it compiles an object of type {type(function).__qualname__}")

    def literals_of(self, function: object) -> None:
        """Count a function's constants as data, since generated source can spell out a data set."""
        if type(function) is FunctionType and not is_own_function(function):
            summary = bytecode.summarize(function.__code__)
            self.data[summary.digest] = max(summary.constant_bytes - len(function.__doc__ or ""), 0)

    def callback(self, callback: object) -> None:
        self.link(callback, Role.CALLBACK)

    def registered_for(self, subject: object) -> None:
        for registration in registrations.of(subject):
            self.values(*registration.foreign_subjects())
            for one in registration.with_overloads():
                self.word(one.text)
                self.callback(one.callback)

    def parameters(self, signature: inspect.Signature | None) -> None:
        """Describe a Python signature, by which Numba folds keywords and fills in defaults."""
        for parameter in signature.parameters.values() if signature else ():
            self.word(f"{parameter.name}:{parameter.kind.value}")
            if parameter.default is not parameter.empty:
                self.captured(parameter.default)

    def _value(self, value: Any) -> None:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise Uncacheable(f"it reaches more than {_MOST_VALUES} values")
        if (text := bytecode.scalar_text(value)) is not None:
            self.word(text, len(value) if isinstance(value, (str, bytes)) else 8)
        elif isinstance(value, (np.ndarray, np.generic)):
            self._array(value)
        elif isinstance(value, np.dtype):
            self.word(ascii((value, value.str, value.alignment)), len("".join(value.names or ())))
        elif isinstance(value, ModuleType):
            self.problem(f"it uses the module {value.__name__} as a value")
        elif (items := _items_of(value)) is not None:
            if type(value) in (tuple, list, dict):
                self.word(type(value).__name__)
            else:
                self.link(type(value))
            self.word("(")
            self.values(*items)
            self.word(")")
        elif not describers.describe_plain(self, value):
            self.link(value)

    def _array(self, value: Any) -> None:
        array = np.asarray(value)
        if type(value) not in (np.ndarray, np.recarray, array.dtype.type):
            self.problem(f"it uses an array of class {type(value).__qualname__}")
        elif array.dtype.hasobject:
            self.problem("it uses an array of Python objects")
        elif array.nbytes > _LARGEST_FROZEN_ARRAY or not array.flags.forc:
            self.problem("it uses a global array that is over 1 MB or not contiguous")
        else:
            self.values(array.dtype)
            content = np.asarray(snapshots.content_of(value))
            digest = hashlib.sha256(content.tobytes(order="A")).hexdigest()
            form = (type(value).__name__, array.shape, array.strides)
            self.word(f"{form}{array.flags.aligned}{array.flags.writeable}{digest}", array.nbytes)
            self._array_bytes += array.nbytes
            if self._node.values and isinstance(value, np.ndarray):
                self._node.values.add_array(value, content, f"{form}{array.dtype!r}{digest}")

    def _code(self, function: FunctionType) -> None:
        self.word(describers.name_of(function))
        if is_own_function(function):
            self.word(f"own:{function.__code__.co_firstlineno}")
            self.captured((tuple(cells_of(function)), function.__defaults__))
            return
        summary = bytecode.summarize(function.__code__)
        self.word(summary.digest)
        is_generated = function.__code__.co_filename != function.__globals__.get("__file__")
        if is_generated or summary.constant_bytes - len(function.__doc__ or "") > SMALL_TABLES:
            self.literals_of(function)
        values = self._node.values = snapshots.Reads(function)
        if {"__wrapped__", "__signature__"} & vars(function).keys():
            self.parameters(inspect.signature(function))
        for read in (_DEFAULTS, *summary.reads):
            node, self._reading = self._node, (read, function)
            words, children = len(node.words), len(node.children)
            self._read(values, read)
            found = [child.subject for child in node.children[children:]]
            # A position says nothing outside this fingerprint.
            text = " ".join(word[0] if word[0] == "@" else word for word in node.words[words:])
            node.reads[read] = (text, found)

    def _read(self, values: snapshots.Reads, read: bytecode.Read) -> None:
        """Describe what Numba finds: the name, followed through modules and classes."""
        function = values.function
        if read is _DEFAULTS:
            named = function.__kwdefaults__ or {}
            for name, value in (*enumerate(function.__defaults__ or ()), *named.items()):
                self.word(ascii(name))
                self.captured(value)
            return
        if not read.in_cell and type(function.__globals__) is not dict:
            self.problem("its globals are not a plain dictionary")
            return
        value = snapshots.value_of(
            function, read.name, _look_up(function, read), in_cell=read.in_cell
        )
        if value is not _UNBOUND:
            values.names[read.in_cell, read.name] = snapshots.preserved(value)
        for attribute in read.attributes:
            if isinstance(value, ModuleType):
                # Some of Numba's passes know a function by the name of its module.
                self.word(ascii(value.__name__.replace("__mp_main__", "__main__")))
                self.module_reads.add((value.__name__, attribute))
            elif isinstance(value, type):
                self.link(value)
            else:
                break
            holder, value = value, getattr(value, attribute, _UNBOUND)
            if isinstance(holder, ModuleType) and value is not _UNBOUND:
                values.attributes.append((holder, attribute, snapshots.preserved(value)))
        if value is _UNBOUND:
            self.word("unbound")
        else:
            self.captured(value, is_global=not read.in_cell)


def _look_up(function: FunctionType, read: bytecode.Read) -> object:
    if not read.in_cell:
        return function.__globals__.get(read.name, getattr(builtins, read.name, _UNBOUND))
    cells = function.__closure__ or ()
    try:
        return cells[function.__code__.co_freevars.index(read.name)].cell_contents
    except ValueError:
        return _UNBOUND


def _items_of(value: Any) -> Iterable[object] | None:
    kind = type(value)
    if isinstance(value, enum.Enum):
        return value.name, value.value
    if isinstance(value, (tuple, list)):
        return value
    if isinstance(value, (dict, MappingProxyType)):
        return itertools.chain.from_iterable(value.items())
    if kind is set or kind is frozenset:
        return sorted(value, key=lambda item: registrations.without_addresses(repr(item)))
    if kind is slice or kind is range:
        return value.start, value.stop, value.step
    return None
