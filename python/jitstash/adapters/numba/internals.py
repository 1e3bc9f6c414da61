"""Describes the compiler's state: Numba's settings, and what a program has changed in Numba."""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import itertools
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from numba.core import config, serialize, utils
from numba.core.registry import cpu_target
from numba.core.typeconv import rules
from numba.core.types import abstract
from numba.core.typing.asnumbatype import as_numba_type

from . import bytecode
from .ownership import holds_foreign_code, is_own_class, is_own_function, is_own_module

# Every other setting is in the key, so one that a later Numba adds is safe by default.
_NO_EFFECT_ON_CODE = re.compile(
    r"CUDA_.*|.*_CUDA.*|CACHE_.*|DEBUG_CACHE|FUNCTION_CACHE_SIZE|.*NUM_THREADS|THREADING_LAYER.*"
    r"|COLOR_SCHEME|SHOW_HELP|FULL_TRACEBACKS|DEVELOPER_MODE|CHROME_TRACE|GDB_BINARY|PYVERSION"
)
# With one of these on, the user wants to watch the compiler work.
_WATCHES_COMPILER = re.compile(
    r"DUMP_.*|DEBUG|DEBUG_(FRONTEND|TYPEINFER|INLINE_CLOSURE|ARRAY_OPT.*|PRINT_.*)|ANNOTATE|HTML"
    r"|TRACE|PARALLEL_DIAGNOSTICS|LLVM_PASS_TIMINGS|JIT_COVERAGE"
)
# Numba changes this switch within a compile, so each function's key has it instead.
_INHERITED = "numba.parfors.parfor.sequential_parfor_lowering"
# No compile uses what a program puts here; see relocations.make_names_unique.
_COUNTER = "numba.core.bytecode.FunctionIdentity._unique_ids"
_ABSENT = object()


class _Watched:
    """Remembers what one of Numba's modules, classes or tables held when it was last looked at."""

    __slots__ = ("live", "module", "name", "original", "seen")

    def __init__(self, name: str, live: Any, module: ModuleType) -> None:
        self.name, self.live, self.module = name, live, module
        self.original = self.seen = live.copy()


_namespaces: list[_Watched] = []
_tables: list[_Watched] = []
_tracked: set[int] = set()
# What differs from the original is here by name: a text for the key, or None if none can be given.
_changes: dict[str, str | None] = {}
_calls: list[str] = []
_when_attached = ""


def start() -> None:
    """Take Numba as it is now for the original."""
    global _when_attached
    # Numba fills these two with whatever objects its programs use.
    _tracked.update(map(id, (config, abstract._typecache, serialize._unpickled_memo)))
    for name, module in list(sys.modules.items()):
        if name.startswith(("numba", "llvmlite")):
            track(module)
    # A program may have changed Numba before enable().
    found = sorted(line for namespace in _namespaces for line in _switches_in(namespace))
    manager = rules.default_type_manager
    pairs = itertools.product(manager._types, repeat=2)
    found += sorted(f"{a} {b} {rule}" for a, b in pairs if (rule := manager.check_compatible(a, b)))
    _when_attached = hashlib.sha256(ascii(found).encode()).hexdigest()


def track(module: ModuleType) -> None:
    """Begin to watch a module that has just run."""
    if id(module) in _tracked or not is_own_module(module):
        return
    _tracked.add(id(module))
    found = [_Watched(module.__name__, vars(module), module)]
    for name, cls in vars(module).items():
        if isinstance(cls, type) and cls.__module__ == module.__name__:
            found.append(_Watched(f"{module.__name__}.{name}", vars(cls), module))
    _namespaces.extend(found)
    for namespace in found:
        for name, value in namespace.original.items():
            if type(value) in (dict, list, set) and not name.startswith("__"):
                _track_table(f"{namespace.name}.{name}", value, module)


def note_call(text: str) -> None:
    """Note a call that changes the compiler for good, and leaves no trace in Python."""
    _calls.append(text)


def settings() -> dict[str, object]:
    config.reload_config()  # A compile begins with this.
    return {name: getattr(config, name) for name in _setting_names(len(vars(config)))[0]}


@contextlib.contextmanager
def with_settings(earlier: dict[str, object]) -> Iterator[None]:
    """Put earlier settings back for one compile. The caller holds Numba's compiler lock."""
    now = {name: value for name, value in settings().items() if earlier.get(name, value) != value}
    vars(config).update({name: earlier[name] for name in now})
    try:
        yield
    finally:
        vars(config).update(now)


def changes() -> tuple[str, str | None]:
    """Return what the program has changed, and why nothing can be cached, if that is so."""
    for namespace in _differing(_namespaces):
        _compare(namespace)
    for table in _differing(_tables):
        _compare_table(table)
    context = vars(cpu_target.target_context)
    switches = [(name, value) for name, value in context.items() if type(value) in (bool, int)]
    builtin = [item for item in as_numba_type.lookup.items() if item[0].__module__ == "builtins"]
    text = ascii((_when_attached, builtin, sorted(_changes.items()), _calls, sorted(switches)))
    reasons = [f"the program has changed {name}" for name, now in _changes.items() if now is None]
    for name in _setting_names(len(vars(config)))[1]:
        if getattr(config, name) not in (0, None, "none"):
            reasons.append(f"NUMBA_{name} is set, and shows the compiler at work")
    return text, reasons[0] if reasons else None


@functools.cache
def _setting_names(count: int) -> tuple[list[str], list[str]]:
    names = [name for name in sorted(vars(config)) if name.isupper() and name[0] != "_"]
    watching = [name for name in names if _WATCHES_COMPILER.fullmatch(name)]
    relevant = [name for name in names if not _NO_EFFECT_ON_CODE.fullmatch(name)]
    return [name for name in relevant if name not in watching], watching


def _differing(watched: list[_Watched]) -> list[_Watched]:
    try:
        return [one for one in watched if one.live != one.seen]
    except Exception:  # A new value, such as an array, need not compare.
        return list(watched)


def _switches_in(namespace: _Watched) -> Iterator[str]:
    for name, value in namespace.original.items():
        if type(value) in (bool, int, float):
            if not _NO_EFFECT_ON_CODE.fullmatch(name) and not _INHERITED.endswith(f".{name}"):
                yield f"{namespace.name}.{name}={value}"
        elif type(value) is FunctionType and not is_own_function(value):
            code = value.__code__
            yield f"{namespace.name}.{name}={code.co_name}{code.co_names}{len(code.co_consts)}"


def _compare(namespace: _Watched) -> None:
    now = dict(namespace.live)
    for name in now.keys() | namespace.seen.keys():
        value, full_name = now.get(name, _ABSENT), f"{namespace.name}.{name}"
        if value is namespace.seen.get(name, _ABSENT):
            continue
        original = namespace.original.get(name, _ABSENT)
        # Python adds submodules, and notes of its own whose names have two underscores.
        is_note = original is _ABSENT and (
            getattr(value, "__name__", "") == full_name
            if isinstance(value, ModuleType)
            else name.startswith("__") and not callable(value)
        )
        own_name = _own_name(value)
        if (
            is_note
            or full_name in (_INHERITED, _COUNTER)
            or value is original
            or (original is _ABSENT and own_name)
        ):
            _changes.pop(full_name, None)
        elif _is_alias(value, original):
            _namespaces.append(_Watched(full_name, vars(value), namespace.module))
            _changes.pop(full_name, None)
        elif not holds_foreign_code(value) and _assigns(namespace.module, name):
            if _track_table(full_name, value, namespace.module):  # It may have changed already.
                _judge(full_name, _values_in(value))
        else:
            _changes[full_name] = own_name or bytecode.scalar_text(value)
    namespace.seen = now


def _is_alias(value: object, original: object) -> bool:
    """`import numba.types` puts an unchanged copy of numba.core.types in the module's place."""
    if type(value) is not utils._RedirectSubpackage or not isinstance(original, ModuleType):
        return False
    mine, others = (
        {name: id(one) for name, one in vars(module).items() if "__" not in name}
        for module in (value, original)
    )
    return mine == others


def _own_name(value: Any) -> str | None:
    """Return the name of a function or class of Numba's. Its modules add those to each other."""
    is_own = is_own_class(value) if isinstance(value, type) else is_own_function(value)
    if not is_own or holds_foreign_code(value):
        return None
    return f"{value.__module__}.{value.__qualname__}"


@functools.cache
def _assigns(module: ModuleType, name: str) -> bool:
    """Return whether the module's own functions assign the name, as they do a counter."""
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    members = [member for owner in (module, *classes) for member in vars(owner).values()]
    codes: Iterator[CodeType] = (
        code
        for function in members
        if is_own_function(function) and function.__globals__ is vars(module)
        for code in bytecode.with_nested(function.__code__)
        if name in code.co_names
    )
    stores = ("STORE_GLOBAL",) if name in vars(module) else ("STORE_ATTR",)
    steps = (step for code in codes for step in dis.get_instructions(code))
    return any(step.opname in stores and step.argval == name for step in steps)


def _values_in(table: Any) -> list[object]:
    return list(table.values() if type(table) is dict else table)


def _track_table(name: str, table: Any, module: ModuleType) -> bool:
    if type(table) not in (dict, list, set) or id(table) in _tracked:
        return False
    _tracked.add(id(table))
    _tables.append(_Watched(name, table, module))
    for value in _values_in(table):
        if type(value) is dict:
            _track_table(name, value, module)
    return True


def _compare_table(table: _Watched) -> None:
    """Numba's tables double as its memos, so only the functions in them can be judged."""
    live, seen = table.live, table.original  # A newer copy would keep a program's objects alive.
    known = set(map(id, _values_in(seen)))
    _judge(table.name, [value for value in _values_in(live) if id(value) not in known])
    if type(live) is dict and any(
        type(value) is FunctionType and live.get(key) is not value for key, value in seen.items()
    ):
        _changes[table.name] = None


def _judge(name: str, added: list[object]) -> None:
    inner = [one for value in added if type(value) is dict for one in value.values()]
    if any(not isinstance(one, type) and holds_foreign_code(one) for one in added + inner):
        _changes[name] = None
