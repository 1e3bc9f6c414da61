"""Finds code from outside a framework that would run during its compiles.

Such code can read anything, so no key describes it, and what it takes part in is not shared.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

_JITSTASH = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_PYTHON = os.path.dirname(os.__file__) + os.sep
_DEEPEST = 6


class Framework:
    """Knows some packages by where their files lie. They need not be imported yet."""

    def __init__(self, *packages: str) -> None:
        self._packages = packages
        self._namespaces: dict[int, _Namespace] = {}
        self._changed_before = ""
        self._own: dict[int, object] = {}  # These classes and code objects are known to be its own.

    def _owns_file(self, path: str) -> bool:
        if path.startswith(_PYTHON) and "-packages" + os.sep not in path[len(_PYTHON) :]:
            return True
        modules = filter(None, map(sys.modules.get, self._packages))
        return path.startswith(
            (_JITSTASH, *(p + os.sep for m in modules for p in getattr(m, "__path__", ())))
        )

    def owns(self, definition: object) -> bool:
        """Tell whether a function or class is the framework's or Python's, whatever its name."""
        known = definition.__code__ if type(definition) is FunctionType else definition
        if id(known) not in self._own:
            if (file := _file_of(definition)) is not None and not self._owns_file(file):
                return False
            self._own[id(known)] = known
        return True

    def foreign_code_in(self, value: object, depth: int = _DEEPEST) -> str:
        """Name a function or class from elsewhere that the value is or holds, or return ""."""
        definition = value if isinstance(value, (type, FunctionType)) else type(value)
        if not self.owns(definition):
            return f"{definition.__module__}.{definition.__qualname__}"
        for part in _parts(value) if depth else ():
            if found := self.foreign_code_in(part, depth - 1):
                return found
        return ""

    def watch(self, module: ModuleType, *, has_just_run: bool) -> None:
        """Remember the functions and classes of the module, and the methods of its classes."""
        classes = (v for v in vars(module).values() if isinstance(v, type))
        for owner in (module, *(c for c in classes if c.__module__ == module.__name__)):
            namespace = self._namespaces[id(owner)] = _Namespace(owner)
            if not has_just_run and not self._changed_before:
                self._changed_before = next(self._from_no_library(namespace), "")

    def replaced(self) -> str:
        """Name a watched function that the program has replaced, or return ""."""
        namespaces = [*self._namespaces.values()]
        changes = (name for one in namespaces for name in one.changes(self._is_own_wrapper))
        return self._changed_before or next(changes, "")

    def accept_own_additions(self) -> None:
        """Take up the methods that the framework has added to its classes while it compiled."""

        def is_own(old: object, new: object) -> bool:
            is_added = old is None and not self.foreign_code_in(getattr(new, "__func__", new))
            return is_added or self._is_own_wrapper(old, new)

        for namespace in [*self._namespaces.values()]:
            namespace.changes(is_own)

    def _is_own_wrapper(self, old: object, new: object) -> bool:
        """The framework may decorate a function of its own later on, and so may jitstash."""
        function = getattr(new, "__func__", new)
        if not isinstance(function, FunctionType):
            return False
        decorates = old is not None and getattr(function, "__wrapped__", None) is old
        is_ours = (_file_of(function) or "").startswith(_JITSTASH)
        return is_ours or (decorates and not self.foreign_code_in(function))

    def _from_no_library(self, namespace: _Namespace) -> Iterator[str]:
        """With no original to compare with, only a module's imports from libraries are exempt."""
        for name, value in namespace.definitions.items():
            function = getattr(value, "__func__", value)
            if isinstance(function, FunctionType) and not self.owns(function):
                is_import = function.__name__ == name and "-packages" in (_file_of(function) or "")
                if not is_import:
                    yield namespace.name_of(name)


class _Namespace:
    def __init__(self, owner: Any) -> None:
        self._owner, self._members = owner, vars(owner)
        self._remember()

    def name_of(self, member: str) -> str:
        return f"{self._owner.__name__}.{member}"

    def changes(self, is_harmless: Callable[[object, object], bool]) -> list[str]:
        members, known = self._members, self.definitions
        if len(members) == self._count and self._ids == [*map(id, map(members.get, known))]:
            return []
        changed = [name for name, value in known.items() if members.get(name) is not value]
        if isinstance(self._owner, type):  # A new method can hide an inherited one.
            changed += [n for n, value in members.items() if _is_code(value) and n not in known]
        if changed := [
            name for name in changed if not is_harmless(known.get(name), members.get(name))
        ]:
            return [*map(self.name_of, changed)]
        self._remember()
        return []

    def _remember(self) -> None:
        self.definitions = {name: v for name, v in [*self._members.items()] if _is_code(v)}
        self._ids, self._count = [*map(id, self.definitions.values())], len(self._members)


def _is_code(value: object) -> bool:
    return callable(value) or type(value) in (classmethod, property)


def _file_of(definition: object) -> str | None:
    """Return None for what is built in or belongs to no module, and "" if the file is not known."""
    if isinstance(definition, FunctionType):
        file, names = definition.__code__.co_filename, definition.__globals__
        if not file.startswith("<"):
            return file
        # Frameworks generate methods with exec() in an empty namespace. A notebook's has a name.
        return str(names.get("__file__", "")) if "__name__" in names else None
    name = getattr(definition, "__module__", None) or "builtins"
    if name in sys.builtin_module_names:
        return None
    return getattr(sys.modules.get(name), "__file__", None) or _file_of_package(name)


def _file_of_package(name: str) -> str:
    """An extension's submodules have no file of their own."""
    return getattr(sys.modules.get(name.partition(".")[0]), "__file__", None) or ""


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, FunctionType):
        for cell in value.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # The cell is empty.
                continue
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, (list, tuple, set, frozenset)):
        yield from value
    elif isinstance(value, dict):
        yield from value.values()
    elif type(value).__module__ == "functools" and hasattr(value, "__wrapped__"):
        yield value.__wrapped__
