"""Describes what a code object does and which names it reads, apart from where it stands."""

from __future__ import annotations

import dis
import hashlib
import struct
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from .errors import Uncacheable

_NAME_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_CELL_LOADS = frozenset({"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"})
_ATTRIBUTE_LOADS = frozenset({"LOAD_ATTR", "LOAD_METHOD"})
_NESTED_FLAG = 0x10  # The flag says where the function was defined, not what it does.


@dataclass(frozen=True)
class Read:
    """Stands for `name.attribute.attribute`, where `name` is a global or a closure cell."""

    in_cell: bool
    name: str
    attributes: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join((self.name, *self.attributes))


@dataclass(frozen=True)
class CodeSummary:
    """Describes code and its nested functions. The digest holds no file name and no line number."""

    digest: str
    reads: tuple[Read, ...]
    # They are sorted. Code with the same digest has as many, in the same roles.
    lines: tuple[int, ...]
    constant_bytes: int


# The key is an id, since hashing a code object takes as long as it is large.
_summaries: dict[int, CodeSummary] = {}


def summarize(code: CodeType) -> CodeSummary:
    if id(code) not in _summaries:
        _summaries[id(code)] = _summarize(code)
        weakref.finalize(code, _summaries.pop, id(code)).atexit = False
    return _summaries[id(code)]


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def scalar_text(value: object) -> str | None:
    """Return a text that tells this scalar from all others, or None if it is no scalar."""
    if type(value) is int:
        return hex(value)  # repr() refuses a very long int.
    if type(value) is float or type(value) is complex:  # repr() hides a NaN's sign and payload.
        return f"{type(value).__name__}:{struct.pack('2d', value.real, value.imag).hex()}"
    if type(value) in (str, bytes, bool) or value is None or value is Ellipsis:
        return ascii(value)
    return None


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return summarize(value).digest
    if type(value) is tuple:
        return f"({','.join(map(_constant, value))})"
    if type(value) is frozenset:
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    if type(value) is slice:
        return "slice" + _constant((value.start, value.stop, value.step))
    if (text := scalar_text(value)) is None:  # Only code.replace() can put it there.
        raise Uncacheable(f"its bytecode has a constant of type {type(value).__qualname__}")
    return text


def _size(value: object) -> int:
    if isinstance(value, CodeType):
        return summarize(value).constant_bytes
    if isinstance(value, (tuple, frozenset)):
        return sum(map(_size, value))
    return len(value) if isinstance(value, (str, bytes)) else 8


def _reads(code: CodeType) -> Iterator[Read]:
    found: list[tuple[bool, str, list[str]]] = []
    attributes: list[str] | None = None
    for instruction in dis.get_instructions(code):
        operation = instruction.opname
        if operation == "EXTENDED_ARG":
            continue
        if operation in _ATTRIBUTE_LOADS and attributes is not None:
            attributes.append(instruction.argval)
        elif operation in _NAME_LOADS or operation in _CELL_LOADS:
            attributes = []
            found.append((operation in _CELL_LOADS, instruction.argval, attributes))
        else:
            attributes = None
    yield from (Read(in_cell, name, tuple(chain)) for in_cell, name, chain in found)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from summarize(constant).reads


def _summarize(code: CodeType) -> CodeSummary:
    outside = [read for read in _reads(code) if not read.in_cell or read.name in code.co_freevars]
    spans = [span for one in with_nested(code) for span in one.co_lines()]
    lines = sorted({line for _, _, line in spans if line is not None})
    ranks: dict[int | None, int] = {line: rank for rank, line in enumerate(lines)}
    content = (
        code.co_name,
        code.co_code,
        getattr(code, "co_exceptiontable", b""),
        _constant(code.co_consts),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        code.co_flags & ~_NESTED_FLAG,
        [(start, ranks.get(line)) for start, _, line in spans],
    )
    digest = hashlib.sha256(ascii(content).encode()).hexdigest()
    return CodeSummary(digest, tuple(dict.fromkeys(outside)), tuple(lines), _size(code.co_consts))
