"""What a code object does and which names it reads, apart from where it stands."""

from __future__ import annotations

import dis
import hashlib
from dataclasses import dataclass
from types import CodeType

_NAME_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_CELL_LOADS = frozenset({"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"})
_ATTRIBUTE_LOADS = frozenset({"LOAD_ATTR", "LOAD_METHOD"})
_NESTED_FLAG = 0x10  # Where the function was defined, not what it does.


@dataclass(frozen=True)
class Read:
    """`name.attribute.attribute`, where `name` is a global or a closure cell."""

    in_cell: bool
    name: str
    attributes: tuple[str, ...]


@dataclass(frozen=True)
class CodeSummary:
    """Covers nested functions too. It holds no file name and no line."""

    digest: str
    reads: tuple[Read, ...]
    imports: tuple[str, ...]


# By identity, since hashing a code object takes as long as it is large. Keeping the code alive
# keeps its id from being used again.
_summaries: dict[int, tuple[CodeType, CodeSummary]] = {}


def summarize(code: CodeType) -> CodeSummary:
    if id(code) not in _summaries:
        _summaries[id(code)] = (code, _summarize(code))
    return _summaries[id(code)][1]


def lines(code: CodeType) -> object:
    """Return what debug information adds to the code."""
    nested = [lines(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return code.co_filename, code.co_firstlineno, list(code.co_lines()), nested


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return summarize(value).digest
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    return hex(value) if type(value) is int else ascii(value)  # repr() refuses a very long int.


def _summarize(code: CodeType) -> CodeSummary:
    found: list[tuple[bool, str, list[str]]] = []
    imports: list[str] = []
    attributes: list[str] | None = None
    level = operand = None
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
        if operation == "IMPORT_NAME":  # Its operands are the level and the names to import.
            imports.append(("" if level == 0 else ".") + instruction.argval)
        level, operand = operand, instruction.argval

    reads = [Read(in_cell, name, tuple(chain)) for in_cell, name, chain in found]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            reads += summarize(constant).reads
            imports += summarize(constant).imports
    outside = [read for read in reads if not read.in_cell or read.name in code.co_freevars]

    content = (
        code.co_name,
        code.co_code,
        getattr(code, "co_exceptiontable", b""),
        _constant(code.co_consts),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        code.co_flags & ~_NESTED_FLAG,
    )
    digest = hashlib.sha256(ascii(content).encode()).hexdigest()
    return CodeSummary(digest, tuple(dict.fromkeys(outside)), tuple(imports))
