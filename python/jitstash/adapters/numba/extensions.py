"""Finds what programs and third-party packages have added to Numba's compiler.

An `@overload`, a `@lower_builtin` or a data model shapes compiled code, though no bytecode names
it. Each is filed under the function or type that it extends, or else counts for every key.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from numba.core import datamodel, imputils, pythonapi, rewrites, types
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.core.typing.typeof import typeof_impl

# Numba's own code may call into these, so an overload of theirs can matter to any function.
CORE_PACKAGES = frozenset(
    {"numba", "llvmlite", "numpy", "builtins", "operator", "_operator", "math", "cmath"}
    | {"random", "_random", "heapq", "_heapq"}
)
# Their versions are in every key, and they compute from their arguments alone, so their names
# stand for them.
KNOWN_PACKAGES = CORE_PACKAGES | frozenset(
    {"abc", "bisect", "_bisect", "collections", "_collections", "contextlib", "copy", "ctypes"}
    | {"_ctypes", "dataclasses", "enum", "functools", "_functools", "itertools", "logging"}
    | {"numbers", "re", "scipy", "string", "struct", "_struct", "textwrap", "types", "typing"}
    | {"warnings", "_warnings"}
)
_TEMPLATE_CACHES = ("_impl_cache", "_compiled_overloads", "_inline_overloads", "_overload_cache")


def home_of(thing: Any) -> str:
    """Return the name of the module that defines a function or class, or "" if there is none."""
    if isinstance(thing, FunctionType):  # functools.wraps forges __module__.
        generated = thing.__code__.co_filename == "<string>"
        return "" if generated else str(thing.__globals__.get("__name__", ""))
    home = getattr(thing, "__module__", None)
    if home is None:
        home = type(getattr(thing, "__self__", thing)).__module__
    if isinstance(thing, type) and home in ("abc", "types"):  # Metaclasses lend their module.
        return home if is_importable(thing) else ""
    return str(home)


def is_known(module: str, packages: frozenset[str] = KNOWN_PACKAGES) -> bool:
    return module.partition(".")[0] in packages and ".tests" not in module


def is_importable(thing: Any) -> bool:
    found: object = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is thing


def is_template(cls: type) -> bool:
    # For a "no", issubclass() asks each of an abstract class's thousands of subclasses.
    return templates.FunctionTemplate in cls.__mro__ or templates.AttributeTemplate in cls.__mro__


def template_members(template: type) -> dict[str, object]:
    """Return what defines a typing template, without what it has learnt since."""
    members: dict[str, object] = {}
    for base in template.__mro__:
        if is_known(home_of(base)) and is_importable(base):
            members.setdefault("base", base)
            break
        for name, value in vars(base).items():
            if not name.startswith(("__", "_abc_")) and name not in _TEMPLATE_CACHES:
                members.setdefault(name, getattr(value, "__func__", value))
    return members


def _is_foreign(code: object, depth: int = 3) -> bool:
    """Return whether this runs code from outside. Numba wraps much of that in closures."""
    if isinstance(code, MethodType):
        return isinstance(code.__self__, type) and not is_known(home_of(code.__self__))
    if isinstance(code, FunctionType):
        if not is_known(str(code.__globals__.get("__name__", ""))):
            return True
        return depth > 0 and any(_is_foreign(value, depth - 1) for value in _cells(code))
    return False


def _cells(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue


def _is_foreign_class(cls: type) -> bool:
    if is_template(cls):
        # Nearly all are Numba's own overloads, which this settles at once.
        if overload := vars(cls).get("_overload_func"):
            return _is_foreign(overload.__func__)
        return any(map(_is_foreign, template_members(cls).values()))
    return not is_known(home_of(cls))


@dataclass(frozen=True)
class Extension:
    kind: str
    subjects: tuple[object, ...]  # The functions and types that it is registered for.
    code: object

    def is_idle(self) -> bool:
        """Return whether it is an overload that has so far applied to foreign types alone."""
        tried = getattr(self.code, "_impl_cache", None)
        return tried is not None and all(
            result[0] is None or any(_foreign_subjects(key[1])) for key, result in tried.items()
        )


def _foreign_subjects(subjects: Iterable[object]) -> Iterator[object]:
    """Yield what the fingerprint must have reached for the extension to matter."""
    for subject in subjects:
        if isinstance(subject, types.TypeRef):
            yield from _foreign_subjects([subject.instance_type])
        elif isinstance(subject, types.Type):
            yield from _foreign_subjects([type(subject)])
        elif callable(subject) and not is_known(home_of(subject), CORE_PACKAGES):
            yield subject


class Extensions:
    """An index of Numba's registries. It looks at each of their items once."""

    def __init__(self) -> None:
        self.general: list[Extension] = []
        self._by_subject: dict[int, list[Extension]] = {}
        self._seen: dict[int, int] = {}
        self._seen_pairs: dict[tuple[int, int], object] = {}

    def of(self, subject: object) -> list[Extension]:
        return self._by_subject.get(id(subject), [])

    def update(self) -> None:
        for kind, table in (
            ("box", pythonapi._boxers.functions),
            ("unbox", pythonapi._unboxers.functions),
            ("reflect", pythonapi._reflectors.functions),
            ("model", datamodel.default_manager._handlers),
            ("typeof", typeof_impl.registry),
        ):
            for subject, code in table.items():
                if (id(subject), id(code)) not in self._seen_pairs:
                    self._seen_pairs[id(subject), id(code)] = (subject, code)
                    self._add(kind, (subject,), code)
        for registry in (templates.builtin_registry, *cpu_target.typing_context._registries):
            self._scan_typing(registry)
        for registry in (imputils.builtin_registry, *cpu_target.target_context._registries):
            self._scan_lowering(registry)
        for kind, classes in rewrites.rewrite_registry.rewrites.items():
            for rewrite in self._new(classes):
                self._add(kind, (), rewrite)

    def _new(self, items: list[Any]) -> list[Any]:
        start = self._seen.get(id(items), 0)
        self._seen[id(items)] = len(items)
        return items[start:]

    def _scan_typing(self, registry: Any) -> None:
        for template in self._new(registry.functions):
            self._add("typing", (template.key,), template)
        for template in self._new(registry.attributes):
            self._add("attribute", (template.key,), template)
        for value, numba_type in self._new(registry.globals):
            for template in getattr(numba_type, "templates", ()):
                self._add("typing", (value,), template)

    def _scan_lowering(self, registry: Any) -> None:
        for code, function, arguments in self._new(registry.functions):
            self._add("lowering", (function, *arguments), code)
        for kind in ("getattrs", "setattrs"):
            for code, attribute, arguments in self._new(getattr(registry, kind)):
                self._add(kind, (attribute, *arguments), code)
        for kind in ("casts", "constants"):
            for code, arguments in self._new(getattr(registry, kind)):
                self._add(kind, tuple(arguments), code)

    def _add(self, kind: str, subjects: tuple[object, ...], code: Any) -> None:
        # An intrinsic registers a lowering whenever it is typed; its definition covers them all.
        if subjects and isinstance(subjects[0], _Intrinsic):
            return
        if not (_is_foreign_class(code) if isinstance(code, type) else _is_foreign(code)):
            return
        extension = Extension(kind, subjects, code)
        subject = next(_foreign_subjects(subjects), None)
        place = self.general if subject is None else self._by_subject.setdefault(id(subject), [])
        if not any(known.code is code and known.kind == "typing" for known in place):
            place.append(extension)
