"""Keeps the addresses that compiled code needs in cells outside it, which a load can fill."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba.core import cgutils

# With Numba's own prefix, Numba still knows that such code is bound to a process.
PREFIX = "numba.dynamic.globals."

cells: dict[str, ctypes.c_void_p] = {}  # They go by symbol.
_symbols: dict[int, str] = {}


class Region(NamedTuple):
    addresses: range
    is_library_code: bool


def load_address(context: Any, builder: Any, intaddr: int, info: str) -> Any:
    """Replace add_dynamic_addr, so that the address lies outside the code, in a cell."""
    if not context.allow_dynamic_globals:
        raise AssertionError("dyn globals disabled in this target")
    if intaddr not in _symbols:
        _symbols[intaddr] = PREFIX + os.urandom(12).hex()
        bind(_symbols[intaddr], intaddr)
    module, name = builder.module, _symbols[intaddr]
    cell = module.globals.get(name) or cgutils.add_global_variable(module, cgutils.voidptr_t, name)
    return builder.load(cell)


def bind(symbol: str, address: int) -> None:
    cells[symbol] = ctypes.c_void_p(address)
    llvm.add_symbol(symbol, ctypes.addressof(cells[symbol]))


def library_function_in(symbol: str) -> object:
    """Return the function of a shared library that the cell points at, or None.

    What lies at another address could be freed with the scratch function of a check.
    """
    return _library_function_at(cells[symbol].value) if symbol in cells else None


@functools.cache
def _library_function_at(address: int | None) -> object:
    if address and any(address in one.addresses and one.is_library_code for one in regions()):
        return ctypes.CFUNCTYPE(None)(address)
    return None


def regions() -> list[Region]:
    """Return the memory that the process has mapped."""
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.split(maxsplit=5) for line in maps]
    return [
        Region(range(*(int(end, 16) for end in span.split(b"-"))), b"x" in mode and inode != b"0")
        for span, mode, _, _, inode, *_ in rows
    ]
