"""Finds what a kernel depends on and Triton's key leaves out.

That key has the source of the functions that a kernel names, and the constexpr globals that it
names directly. It lacks `module.CONSTANT`, other globals such as a dtype, default arguments,
the members of a class or an instance, functions within a value, and builtins from outside Triton.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import sys
import textwrap
import types
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import triton

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS = (tuple, list, dict, set, frozenset)
# These modules supply base classes, and put methods into the classes that they make.
_PYTHONS = ("builtins", "abc", "collections", "dataclasses", "enum", "typing")
# Slots, the fields of a named tuple, what is written in C, and abc's cache.
_GENERATED_TYPES = (
    *("member_descriptor", "getset_descriptor", "method_descriptor", "_tuplegetter"),
    "_abc_data",
)


class Opaque(Exception):
    """The kernel uses a value whose effect on the code cannot be seen."""


def left_out(source: Any) -> list[str]:
    """Describe it for an ASTSource. The list is empty where Triton's key is complete."""
    walk = _Walk()
    walk.named("", source.fn)
    for place, value in source.constants.items():
        is_bare = type(value) in _PLAIN or type(value).__module__ == "numpy"
        if not (is_bare and isinstance(value, (type(None), int, float))):  # The key has their text.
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
        if type(value) in _CONTAINERS:
            return self._contents(value)
        if isinstance(value, _CONTAINERS):
            return self._contents(value) + self._instance(value)
        if isinstance(value, enum.Enum):
            return self._describe([value._name_, value._value_]) + self._instance(value)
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
            return self._instance(value)
        raise Opaque(f"it uses an object of type {type(value).__name__}")

    def _contents(self, value: Any) -> str:
        items = value.items() if isinstance(value, dict) else value
        order = sorted if isinstance(value, (set, frozenset)) else list
        return f"{type(value).__name__}{order(map(self._describe, items))}"

    def _instance(self, value: Any) -> str:
        slots = [
            (name, getattr(value, name))
            for base in type(value).__mro__
            for name, member in vars(base).items()
            if isinstance(member, types.MemberDescriptorType) and hasattr(value, name)
        ]
        return self._describe([type(value), slots, list(_members(value))])

    def _definition(self, value: Any) -> str:
        name = f"{value.__module__}.{value.__qualname__}"
        if _is_tritons(value) or _is_pythons(value):
            return name
        if not self._is_new(value):  # Those that one function makes share a name.
            return f"{name} {list(self._seen).index(id(value))}"
        if isinstance(value, FunctionType):
            source = textwrap.dedent(inspect.getsource(value))
            self._follow(source, value, source)
            return source + self._describe(list(_members(value)))
        if isinstance(value, type):
            ancestors = (type(value), *value.__mro__[1:])
            return name + self._describe([list(_members(value)), _declared(value), ancestors])
        raise Opaque(f"it calls {name}")


def _members(owner: Any) -> Iterator[tuple[str, Any]]:
    """Yield the attributes that it holds itself, without those that Python generates."""
    marks = "_" if isinstance(owner, (enum.Enum, enum.EnumMeta)) else "__"
    for name, member in list(getattr(owner, "__dict__", {}).items()):
        if isinstance(member, (property, types.DynamicClassAttribute)):
            member = member.fget
        elif isinstance(member, (staticmethod, classmethod)):
            member = member.__func__
        if isinstance(member, FunctionType):
            function = inspect.unwrap(member)
            generated = name.startswith("_") and (
                _is_generated(function) or name.startswith("__annotate")
            )
        elif name.startswith(marks) and name.endswith(marks):
            generated = not _is_jitted(member)
        else:
            generated = type(member).__name__ in _GENERATED_TYPES
        if not generated:
            yield name, member


def _is_generated(function: Any) -> bool:
    return isinstance(function, FunctionType) and (
        function.__code__.co_filename == "<string>"
        or function.__globals__.get("__name__") in _PYTHONS
    )


def _declared(kind: Any) -> Any:
    """Return what a class declares and keeps under generated names."""
    if getattr(kind, "__triton_aggregate__", False):
        names = ("__aggregate_fields__", "__aggregate_defaults__")
        return [kind.hash_attrs, *(getattr(kind, name, None) for name in names)]
    if dataclasses.is_dataclass(kind):
        fields = ((f.name, f.default, f.default_factory) for f in dataclasses.fields(kind))
        return [[part for part in field if part is not dataclasses.MISSING] for field in fields]
    return dict(kind.__members__) if issubclass(kind, enum.Enum) else None


def _is_pythons(value: Any) -> bool:
    if value.__module__ in ("builtins", "math"):
        return True
    # A class that is made by a call can carry the name of its metaclass's module.
    module = sys.modules.get(value.__module__) if value.__module__ in _PYTHONS else None
    return isinstance(value, type) and getattr(module, value.__qualname__, None) is value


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
