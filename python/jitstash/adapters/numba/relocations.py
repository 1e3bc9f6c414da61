"""Makes compiled code independent of the process that compiled it.

Code refers to its process in four ways: by address, by the name of a symbol that something must
have defined, by pickles that name an object through a token, and by pointers to recursive callers.
"""

from __future__ import annotations

import itertools
import os
import re
import sys
from _ctypes import CFuncPtr
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from numba.core import bytecode, types
from numba.core.ccallback import CFunc
from numba.core.codegen import RuntimeLinker
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc import parallel

from . import embedded
from .addresses import PREFIX, bind, cells
from .describers import address_of
from .errors import Conflict, Uncacheable
from .parts import Objects

_THREAD_POINTERS = (
    "_get_num_threads",
    "_set_num_threads",
    "_get_thread_id",
    "_get_parallel_chunksize",
    "_set_parallel_chunksize",
)
_THREAD_SYMBOLS = frozenset(
    {name[1:] for name in _THREAD_POINTERS} | {"numba_parallel_for", "get_sched_size"}
)
# This matches the tag that Numba makes of a small number.
_COUNTED_NAME = re.compile(r"B([2-9])v(\d+)")

# A source says what an address is of, and where to find that in another process.
Source = tuple[str, int]

_counted_before_us = False


class _Numbers:
    """Numba numbers its symbols from 1 in every process, so two processes' code would clash."""

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        first = int.from_bytes(os.urandom(8), "little") >> 2 | 1 << 62
        self._numbers = itertools.count(first)

    def __next__(self) -> int:
        return next(self._numbers)


def make_names_unique() -> None:
    global _counted_before_us
    identity = bytecode.FunctionIdentity
    _counted_before_us = next(identity._unique_ids) > 1
    numbers, stock = _Numbers(), identity.from_function
    os.register_at_fork(after_in_child=numbers.start_afresh)

    def from_function(pyfunc: object) -> object:
        identity._unique_ids = numbers  # A program may have put its own here, as PyTensor does.
        return stock(pyfunc)

    identity.from_function = staticmethod(from_function)


def _address(source: Source, objects: Objects) -> int:
    kind, position = source
    if kind == "threads":
        parallel._launch_threads()
        return address_of(getattr(parallel, _THREAD_POINTERS[position]))
    subject: Any = objects.subjects[position]
    if kind == "box":
        from numba.experimental.jitclass import boxing

        return id(boxing._specialize_box(subject))
    if kind == "code":
        return int(subject.address) if isinstance(subject, CFunc) else address_of(subject)
    return id(subject)


def _sources(objects: Objects) -> Iterator[Source]:
    boxing = sys.modules.get("numba.experimental.jitclass.boxing")
    for position, subject in enumerate(objects.subjects):
        if isinstance(subject, (Dispatcher, CFunc)):
            yield "object", position
        if isinstance(subject, (CFunc, CFuncPtr)):
            yield "code", position
        if boxing and isinstance(subject, types.Type) and subject in boxing._cache_specialized_box:
            yield "box", position
    if parallel._is_initialized:
        yield from (("threads", position) for position in range(len(_THREAD_POINTERS)))


@dataclass
class Relocations:
    addresses: dict[str, Source]
    symbols: list[str]  # These are defined outside the code.
    tokens: dict[str, embedded.Source]
    recursions: list[str]

    @classmethod
    def of(cls, module: Any, object_code: bytes, objects: Objects, engine: Any) -> Relocations:
        """Find what the code needs of its process. Raise Uncacheable if another cannot give it."""
        everything = [*module.functions, *module.global_variables]
        defined = {value.name for value in everything if not value.is_declaration}
        outside = [value.name for value in everything if value.is_declaration]
        _check_names(defined)

        prefix = RuntimeLinker.PREFIX
        recursions = [name for name in outside if name.startswith(prefix)]
        if any(name.removeprefix(prefix) not in defined for name in recursions):
            raise Uncacheable("it calls back into a function that is compiled apart from it")
        names = [value.name for value in everything if value.name.startswith(PREFIX)]
        known = {_address(source, objects): source for source in _sources(objects)} if names else {}
        if any(name not in cells or cells[name].value not in known for name in names):
            raise Uncacheable("it holds the address of an object that another process cannot find")
        addresses = {name: known[cells[name].value or 0] for name in names}
        symbols = [n for n in outside if _is_defined(n, engine) and n not in names + recursions]
        return cls(addresses, symbols, embedded.sources_in(object_code, objects), recursions)

    def prepare(self, objects: Objects, engine: Any) -> None:
        """Give the code what it needs before it is loaded: LLVM aborts on a missing symbol."""
        if not _THREAD_SYMBOLS.isdisjoint(self.symbols):
            parallel._launch_threads()
        for name in self.symbols:
            if not _is_defined(name, engine):
                raise Uncacheable(f"the symbol {name} is defined only while it compiles")
        addresses = {name: _address(source, objects) for name, source in self.addresses.items()}
        bindings = embedded.bindings_for(self.tokens, objects)
        if any(name in cells and cells[name].value != to for name, to in addresses.items()):
            raise Conflict
        for name in addresses.keys() - cells.keys():
            bind(name, addresses[name])
        embedded.bind(bindings)
        for name in self.recursions:
            if not engine.is_symbol_defined(name):
                bind(name, 0)
                # A caller's linker would otherwise map it afresh.
                engine._defined_symbols.add(name)

    def positions(self) -> list[int]:
        """Return the objects whose addresses the code holds."""
        return [at for kind, at in self.addresses.values() if kind != "threads"]

    def complete(self, library: Any) -> None:
        for name in self.recursions:
            if name in cells:
                target = name.removeprefix(RuntimeLinker.PREFIX)
                cells[name].value = library.get_pointer_to_function(target)


def _is_defined(symbol: str, engine: Any) -> bool:
    return bool(engine.is_symbol_defined(symbol) or llvm.address_of_symbol(symbol))


def _check_names(defined: set[str]) -> None:
    if _counted_before_us and any(map(_COUNTED_NAME.search, defined)):
        raise Uncacheable("it holds code that was compiled before enable()")
