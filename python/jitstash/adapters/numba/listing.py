"""Finds what a callback added to a function in LLVM, and writes it without the function's names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from .addresses import library_function_in
from .errors import Uncacheable
from .registrations import without_addresses

# This matches a local or global name, any other quoted text, or a metadata number.
TOKEN = re.compile(r'[%@]"[^"]*"|"[^"]*"|!\d+')
_DEFINITION = re.compile(r'(%"[^"]*") = ')
_NUMBERED_SYMBOL = re.compile(r"B\d+v\d+|^numba\.dynamic\.globals\.")
_LITERAL = re.compile(r'c"([^"]*)"|"[^"]*"|\b(?:i\d+|half|float|double) +(-?\d\w*)|, (-?\d\w\w+)')


class Additions:
    """Spans a callback. Afterwards it has the instructions and blocks that the callback added."""

    def __init__(self, builder: Any) -> None:
        self.function, self.start = builder.function, builder.block
        self.entry: list[Any] = []  # These went into the entry block, mostly to allocate.
        self.blocks: list[tuple[Any, list[Any]]] = []  # The start comes first.
        self.end = self.start
        self._builder = builder
        self._before = {id(block): list(block.instructions) for block in self.function.blocks}
        self._rest = self._outside_blocks()

    def _outside_blocks(self) -> object:
        module = self.function.module
        named = {name: len(found.operands) for name, found in module.namedmetadata.items()}
        return set(self.function.attributes), self.function.linkage, named

    def collect(self) -> None:
        """Raise Uncacheable if the callback did more than add code where it was called."""
        self.end, first = self._builder.block, self.function.entry_basic_block
        is_plain = self.start is not first and self._rest == self._outside_blocks()
        new_blocks = []
        for block in self.function.blocks:
            before, now = self._before.get(id(block)), block.instructions
            if before is None:
                new_blocks.append((block, now))
            elif block is self.start:
                is_plain &= now[: len(before)] == before
                self.blocks.append((block, now[len(before) :]))
            elif now != before:
                kept = len(before) - block.is_terminated
                added = now[kept : len(now) - block.is_terminated]
                is_plain &= block is first and now == before[:kept] + added + before[kept:]
                self.entry = added
        self.blocks += new_blocks
        self._before.clear()
        if not is_plain or all(block is not self.end for block, _ in self.blocks):
            raise Uncacheable("changes the function that calls it")

    def local_names(self) -> list[str]:
        """Return the names that the added code defines, those of its blocks first."""
        instructions = [*self.entry, *(one for _, added in self.blocks for one in added)]
        found = (_DEFINITION.match(one._to_string()) for one in instructions)
        return [block.get_reference() for block, _ in self.blocks] + [m[1] for m in found if m]


class Listing:
    """The text of some additions, and of each global that they lead to.

    `outside` has the caller's values that the code may use, and `symbols` the functions of other
    libraries. A pickle is listed by its number in `pickled`, since its bytes vary by process.
    """

    def __init__(self, additions: Additions, outside: list[Any], symbols: list[str]) -> None:
        self.pickled: list[object] = []
        self.functions: list[object] = []  # The code calls these by their addresses.
        self._module = additions.function.module
        self._symbols = symbols
        self._globals = {value.get_reference(): value for value in self._module.global_values}
        self._shared: dict[str, str] = {}
        self._definitions: list[str] = []
        self._names = _numbered(additions.local_names())
        for number, value in enumerate(outside):
            self._names.setdefault(value.get_reference(), f"%outside{number}")
        lines = _lines([(None, additions.entry), *additions.blocks])
        self._body = self._renamed("\n".join([*lines, additions.end.get_reference()]), self._names)

    def text(self, results: Iterable[Any]) -> str:
        given = (f"{one.type} {one.get_reference()}" if one else "nothing" for one in results)
        return "\n".join(
            [self._body, self._renamed(" ".join(given), self._names), *self._definitions]
        )

    def _renamed(self, text: str, names: dict[str, str]) -> str:
        def rename(match: re.Match[str]) -> str:
            token = match[0]
            if token in names or token[0] == '"':
                return names.get(token, token)
            if token not in self._shared:
                self._shared[token] = f"{token[0]}{len(self._shared)}"
                self._definitions.append(f"{self._shared[token]}: {self._definition(token)}")
            return self._shared[token]

        return TOKEN.sub(rename, text)

    def _definition(self, token: str) -> str:
        if token[0] == "!":
            text = self._module.metadata[int(token[1:])]._to_string()
            return self._renamed(text.partition(" = ")[2], {})
        if token[0] == "%":
            if (found := self._module.context.identified_types.get(token[2:-1])) is None:
                raise Uncacheable("uses a value of the function that calls it")
            return self._renamed(found.get_declaration(), {token: without_addresses(token)})
        value = self._globals[token]
        if value.name in (pickles := vars(self._module).get("_jitstash_pickles", {})):
            self.pickled.append(pickles[value.name])
            return "pickle"
        if (function := library_function_in(value.name)) is not None:
            self.functions.append(function)
            return "address"
        return self._global(value, token)

    def _global(self, value: Any, token: str) -> str:
        is_function = isinstance(value, ir.Function)
        if value.name in self._symbols:
            name = f"linked{self._symbols.index(value.name)}"
        elif _NUMBERED_SYMBOL.search(value.name):
            raise Uncacheable("refers to a symbol or an address of this process")
        elif not is_function and value.initializer is not None and not value.global_constant:
            raise Uncacheable("defines a variable, whose name depends on the rest of the module")
        elif is_private(value):
            name = "private"
        else:
            name = without_addresses(value.name)
        if not is_function:
            return self._renamed(value._to_string(), {token: name})
        prototype: list[str] = []
        value.descr_prototype(prototype)
        blocks = [(block, block.instructions) for block in value.blocks]
        lines = _lines(blocks)
        defined = [match[1] for match in map(_DEFINITION.match, lines) if match]
        names = _numbered([one.get_reference() for one in (*value.args, *value.blocks)] + defined)
        return self._renamed("\n".join(prototype + lines), names | {token: name})


def is_private(value: Any) -> bool:
    """Return whether a global's name says nothing, so that a copy of it would serve as well."""
    is_fixed = isinstance(value, ir.Function) or value.global_constant
    return value.linkage in ("internal", "private") and is_fixed


def data_bytes(text: str) -> int:
    """Estimate the size of the strings and numbers that a listing spells out."""
    lines = (line for line in text.splitlines() if "= getelementptr" not in line)
    found = (literal for line in lines for literal in _LITERAL.findall(line))
    return sum(
        len(string) - 2 * string.count("\\") + min(len(typed or operand), 8)
        for string, typed, operand in found
    )


def _numbered(names: list[str]) -> dict[str, str]:
    return {name: f"%local{number}" for number, name in enumerate(names)}


def _lines(blocks: list[tuple[Any, list[Any]]]) -> list[str]:
    # str() would remember the text, and so hide the flags that fastmath adds later.
    lines = []
    for block, instructions in blocks:
        lines.append(f"{block.get_reference() if block else 'entry'}:")
        lines += [instruction._to_string() for instruction in instructions]
    return lines
