"""Finds what a kernel depends on and Triton's key leaves out.

That key has the source of the functions that a kernel names, and the constexpr globals that it
names directly. It lacks `module.CONSTANT`, other globals such as a dtype, default arguments,
functions within a value, and builtins from outside Triton.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import textwrap
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import triton

_PLAIN = (type(None), bool, int, float, complex, str, bytes)


class Opaque(Exception):
    """The kernel uses a value whose effect on the code cannot be seen."""


def left_out(source: Any) -> list[str]:
    """Describe it for an ASTSource. The list is empty where Triton's key is complete."""
    walk = _Walk()
    walk.named("", source.fn)
    for place, value in source.constants.items():
        if not isinstance(value, (type(None), int, float)):  # The key has them as text.
            walk.named(str(place), value)
    return walk.found


class _Walk:
    def __init__(self) -> None:
        self.found: list[str] = []
        self._seen: dict[int, object] = {}  # It holds them, so that no id is used again.

    def named(self, name: str, value: Any) -> None:
        if _is_jitted(value):
            self._follow(value, value.fn, value.src)
        elif value is not triton and value is not triton.language:
            self.found.append(f"{name}={self._describe(value)}")

    def _is_new(self, value: object) -> bool:
        new = id(value) not in self._seen
        self._seen[id(value)] = value
        return new

    def _follow(self, owner: object, function: FunctionType, source: str) -> None:
        if _is_tritons(function) or not self._is_new(owner):
            return
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        enclosed = {name: cell.cell_contents for name, cell in cells}
        for first, *attributes in _free_names(source):
            scope = enclosed if first in enclosed else function.__globals__
            if first in scope:
                self.named(".".join((first, *attributes)), _resolve(scope[first], attributes))
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self.named("default", value)

    def _describe(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if _is_jitted(value):
            self._follow(value, value.fn, value.src)
            return str(value.cache_key)
        if isinstance(value, ModuleType) and _is_tritons(value):
            return value.__name__
        if isinstance(value, enum.Enum):
            return f"{value!r} {self._describe(value.value)}"
        if isinstance(value, (tuple, list)):
            fields = getattr(value, "_fields", "")
            return f"{type(value).__name__}{fields}{[self._describe(item) for item in value]}"
        if isinstance(value, dict):
            return self._describe(list(value.items()))
        if isinstance(value, (set, frozenset)):
            return str(sorted(self._describe(item) for item in value))
        if isinstance(value, (type, FunctionType, BuiltinFunctionType)):
            return self._definition(inspect.unwrap(value))
        if _is_tritons(type(value)):
            if type(value).__name__ == "constexpr":
                return self._describe(value.value)
            if type(value).__name__ == "tuple":
                return self._describe(value.values)
            if " at 0x" not in repr(value):
                return repr(value)
        if dataclasses.is_dataclass(value):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return self._describe([type(value), fields])
        raise Opaque(f"it uses an object of type {type(value).__name__}")

    def _definition(self, value: Any) -> str:
        name = f"{value.__module__}.{value.__qualname__}"
        if (
            _is_tritons(value)
            or value.__module__ in ("builtins", "math")
            or not self._is_new(value)
        ):
            return name
        if isinstance(value, FunctionType):
            source = textwrap.dedent(inspect.getsource(value))
            self._follow(source, value, source)
            return source
        if getattr(value, "__triton_aggregate__", False):
            return self._describe([name, value.hash_attrs])
        if isinstance(value, type):
            members = vars(value).items()
            # Without what Python generates, and what only reads a field.
            return name + self._describe(
                [getattr(value, "_fields", ())]
                + [
                    (key, getattr(member, "fget", getattr(member, "__func__", member)))
                    for key, member in members
                    if not key.startswith("_") and key not in getattr(value, "_fields", ())
                ]
            )
        raise Opaque(f"it calls {name}")


def _is_jitted(value: object) -> bool:
    return hasattr(type(value), "cache_key") and hasattr(value, "src")


def _is_tritons(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return bool(module.partition(".")[0] == "triton")


def _resolve(value: Any, attributes: list[str]) -> Any:
    """Follow `module.name` and `Class.name`. Any other object counts as a whole."""
    for attribute in attributes:
        if not isinstance(value, (ModuleType, type)) or _is_tritons(value):
            break
        value = getattr(value, attribute, None)
    return value


@functools.cache
def _free_names(source: str) -> list[tuple[str, ...]]:
    """Return each `name.attribute...` in the function whose first name is not its own."""
    function = ast.parse(source).body[0]
    if not isinstance(function, ast.FunctionDef):
        raise Opaque("it calls a lambda")
    function.decorator_list = []
    own: set[str] = set()
    chains: set[tuple[str, ...]] = set()
    pending: list[ast.AST] = [function]
    while pending:
        node, attributes = pending.pop(), list[str]()
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.arg):
            own.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
        elif isinstance(node, ast.Name):
            chains.add((node.id, *attributes))
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            raise Opaque("it calls a function that imports")
        pending.extend(ast.iter_child_nodes(node))
    return sorted(chain for chain in chains if chain[0] not in own)
