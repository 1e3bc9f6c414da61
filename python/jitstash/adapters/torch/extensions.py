"""Finds out whether code from outside PyTorch steers Inductor, which no key of a graph covers.

PyTorch changes its registries only while it imports a module or compiles. So a change at any other
time is the program's, even one that registers a function of PyTorch's own.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import operator
import re
import sys
import threading
from collections.abc import Iterator, MutableSet
from types import ModuleType
from typing import Any

from ..._attach import around_submodules
from ..common.foreign import Framework

_COMPILER = re.compile(r"torch\.(_inductor|_functorch|_decomp|_refs|_prims)(\.|$)(?!.*config)")
_REGISTRIES = re.compile(
    r"torch\.(_decomp|_inductor\.(lowering|decomposition|fx_passes\.\w+|\w*heuristics\.registry))"
)
_API = ("torch", "torch.functional", "torch.nn.functional")
OWN_NAMESPACES = {
    *("aten", "prim", "prims", "rngprims", "inductor", "profiler", "streams", "mkl", "mkldnn"),
    *("onednn", "quantized", "_quantized", "quantized_decomposed", "c10d", "c10d_functional"),
    *(
        "_c10d_functional",
        "_c10d_functional_autograd",
        "_dtensor",
        "symm_mem",
        "fsdp",
        "device_mesh",
    ),
}
_CONFIGS = ("torch._inductor.config", "torch._inductor.config_comms", "torch._functorch.config")
_DEEPEST_TABLE = 3

_PACKAGES = ("torch", "functorch", "torchgen", "sympy", "numpy", "triton")
pytorch = Framework(*_PACKAGES)
# Tracing runs PyTorch's Python, which calls these. Inductor gets only what the trace has produced.
api = Framework(*_PACKAGES)


class _Registries:
    """Remembers the tables of some modules, as PyTorch last left them."""

    def __init__(self) -> None:
        self.problem = ""  # It holds for the rest of the process.
        self._modules: list[ModuleType] = []
        self._tables: list[tuple[str, Any, list[object]]] = []
        self._implemented: set[str] = set()
        self._vetted: dict[int, object] = {}
        self._lock = threading.RLock()
        self._busy = 0

    def add(self, module: ModuleType) -> None:
        self._modules.append(module)

    @contextlib.contextmanager
    def changed_by_pytorch(self) -> Iterator[None]:
        with self._lock:
            if not self._busy:
                self.problem = self.problem or self._change()
            self._busy += 1
        try:
            yield
        finally:
            with self._lock:
                self._busy -= 1
                if not self._busy:
                    self.remember()

    def remember(self) -> None:
        self._tables = [*self._present()]
        self._implemented = set(_implemented())

    def foreign_entry(self) -> str:
        """Look at the functions themselves, since foreign code can also run within a compile."""
        tables = ((name, items) for name, _, items in self._present())
        for name, items in (*tables, ("the kernels of an operator", _python_kernels())):
            for item in items:
                if id(item) not in self._vetted:
                    if found := pytorch.foreign_code_in(item):
                        return f"{found} is registered in {name}"
                    self._vetted[id(item)] = item
        return ""

    def _present(self) -> Iterator[tuple[str, Any, list[object]]]:
        # The modules import Dynamo's statistics, which change at any time.
        seen = {*map(id, getattr(sys.modules.get("torch._dynamo.utils"), "__dict__", {}).values())}
        for module in [*self._modules]:
            for name, value in [*vars(module).items()]:
                if id(value) not in seen and not callable(value) and not name.startswith("__"):
                    seen.add(id(value))
                    yield from _tables_in(f"{module.__name__}.{name}", value, _DEEPEST_TABLE)

    def _change(self) -> str:
        for name, table, items in self._tables:
            now = _items_of(table)
            if len(now) != len(items) or not all(map(operator.is_, now, items)):
                return f"the program has changed {name}"
        added = _implemented() - self._implemented
        # The first vmap() registers PyTorch's own batching rules.
        own = sorted(n for n in added if n.split("/")[0] in OWN_NAMESPACES and "Batched" not in n)
        return f"the program has registered a kernel for {own[0]}" if own else ""


_registries = _Registries()
# Within a compile of Inductor's, it is why its arguments rule out sharing, or "".
_in_compile: contextvars.ContextVar[str | None] = contextvars.ContextVar("compile", default=None)


def watch(*, has_just_run: bool) -> None:
    """Begin, once `import torch` has ended."""
    if "torch._inductor.decomposition" in sys.modules and not has_just_run:
        _registries.problem = "Inductor was imported before jitstash.enable()"
    for module in [module for name, module in sys.modules.items() if _COMPILER.match(name)]:
        _note(module, has_just_run=has_just_run)
    for name in _API:
        api.watch(sys.modules[name], has_just_run=has_just_run)
    _registries.remember()
    around_submodules("torch", _importing)


def watch_compiles(compile_fx: Any) -> None:
    from ..common import patching
    from .build import count_if_off

    names = ("compile_fx", "_compile_fx_inner")
    patching.replace(*((compile_fx, name, _compiling(getattr(compile_fx, name))) for name in names))
    patching.replace(patching.around(compile_fx, "_compile_fx_inner", count_if_off))


def problem() -> str:
    """Say why the graph that is being compiled depends on foreign code, or return ""."""
    if (of_arguments := _in_compile.get()) is None:
        return "it is not compiled through Inductor's compile_fx"
    return of_arguments or _registries.problem or _registries.foreign_entry() or _foreign_setting()


@contextlib.contextmanager
def _importing(module: ModuleType) -> Iterator[None]:
    with _registries.changed_by_pytorch():
        yield
        if _COMPILER.match(module.__name__):
            _note(module, has_just_run=True)


def _note(module: ModuleType, *, has_just_run: bool) -> None:
    pytorch.watch(module, has_just_run=has_just_run)
    if _REGISTRIES.fullmatch(module.__name__):
        _registries.add(module)


def _compiling(stock: Any) -> Any:
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def compile(*arguments: Any, **named: Any) -> Any:
        given = signature.bind(*arguments, **named).arguments
        # Inductor replaces some of its functions for the time of a compile.
        is_outermost = (found := _in_compile.get()) is None
        if is_outermost and (replaced := pytorch.replaced()):
            found = f"the program has replaced {replaced}"
        if given.get("decompositions") is not None:
            found = "the program has given its own decompositions"
        elif foreign := pytorch.foreign_code_in(given.get("inner_compile")):
            found = f"{foreign} takes part in its compile"
        token = _in_compile.set(found or "")
        try:
            with _registries.changed_by_pytorch():
                return stock(*arguments, **named)
        finally:
            _in_compile.reset(token)
            if is_outermost and not found:  # Its first Triton kernel gives a class more methods.
                pytorch.accept_own_additions()

    return compile


def _foreign_setting() -> str:
    """A pass's uuid() is its author's claim, and shows nothing about what the pass reads."""
    for config in filter(None, map(sys.modules.get, _CONFIGS)):
        for name, entry in config._config.items():
            if entry.alias or getattr(entry, "deprecated", False):  # Reading one warns.
                continue
            value = getattr(config, name)
            parts = value if isinstance(value, (list, tuple)) else [value]
            if any(map(callable, parts)) or pytorch.foreign_code_in(value):
                return f"{config.__name__}.{name} holds code"
    common = sys.modules["torch._inductor.codegen.common"]
    generators = (vars(one) for one in common.device_codegens.values())
    virtualized = sys.modules["torch._inductor.virtualized"]
    choices = getattr(virtualized.threadlocal, virtualized._choices._key, None)
    handlers = [*generators, common.custom_backend_passes, common.device_op_overrides_dict, choices]
    found = pytorch.foreign_code_in(handlers)
    return f"{found} takes part in its compile" if found else ""


def _tables_in(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any, list[object]]]:
    if type(value).__name__ == "PatternMatcherPass":
        value = value.patterns
    if isinstance(value, (dict, list, MutableSet)):
        items = _items_of(value)
        yield name, value, items
        # A table's values are all of one kind.
        if depth and items and next(_tables_in(name, items[-1], 0), None):
            for item in items:
                yield from _tables_in(name, item, depth - 1)


def _items_of(table: Any) -> list[object]:
    return [*table, *table.values()] if isinstance(table, dict) else [*table]


def _implemented() -> set[str]:
    """Return a name such as "aten/sin/CPU" for each kernel that came through torch.library."""
    return sys.modules["torch.library"]._impls  # type: ignore[no-any-return]


def _python_kernels() -> list[object]:
    """Return what tracing runs in the place of ATen's operators, as py_impl() registers it."""
    torch = sys.modules["torch"]
    packets = [*vars(torch.ops.aten).values(), *vars(torch.ops.prims).values()]
    members = (vars(one).values() for one in packets if type(one) is torch._ops.OpOverloadPacket)
    operators = (one for some in members for one in some if isinstance(one, torch._ops.OpOverload))
    return [
        kernel
        for one in operators
        for table in (one.py_kernels, one.python_key_table)
        for kernel in table.values()
    ]
