"""Sees each registration with Numba, indexes the foreign ones, and puts their wrappers in place.

A registration is Numba's own if Numba made it for itself. One that a program asked for is foreign,
even if all its code is Numba's: the program chose which code, and for what.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

from numba.core import datamodel, imputils, pythonapi, rewrites, types
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.core.typing.typeof import typeof_impl

from . import describers, emission, internals, registrations, watching
from .ownership import (
    holds_foreign_code,
    is_adapter_function,
    is_foreign_class,
    is_importable,
    is_own_frame,
    is_own_function,
    numba_is_calling,
)
from .registrations import Registration

# Each has the method of a target context that takes such lowerings, and their table in it.
LOWERINGS = {
    "insert_func_defn": "_defns",
    "_insert_getattr_defn": "_getattrs",
    "_insert_setattr_defn": "_setattrs",
    "_insert_cast_defn": "_casts",
    "_insert_get_constant_defn": "_get_constants",
}

_foreign: dict[int, object] = {}  # These are templates, and the tuples that hold lowerings.
_indexed: set[tuple[int, int]] = set()
_models: dict[type, object] = {}
_type_ofs: dict[type, object] = {}
_has_grown = True
_is_late = False


class _WatchedList(list[Any]):
    """Stands for a list of a registry. Loaders that have the original go on reading that."""

    def __init__(self, original: list[Any]) -> None:
        super().__init__(original)
        self._original = original

    def append(self, item: Any) -> None:
        global _has_grown
        _has_grown = True
        if not numba_is_calling(sys._getframe(1)):
            _foreign.update({id(one): one for one in _callbacks_in(item)})
        self._original.append(item)
        super().append(item)


class _WatchedTable(dict[type, Any]):
    """Stands for a table that has one callback for each class of types."""

    def __init__(self, kind: str, original: dict[type, Any]) -> None:
        super().__init__(original)
        self._kind = kind
        for cls, callback in original.items():
            if _is_late and (is_foreign_class(cls) or _looks_foreign(callback)):
                self._set_foreign(cls, callback)

    def __setitem__(self, cls: type, callback: Any) -> None:
        if numba_is_calling(sys._getframe(1)):
            super().__setitem__(cls, callback)
        else:
            self._set_foreign(cls, callback)

    def _set_foreign(self, cls: type, callback: Any) -> None:
        if self._kind == "model":
            _models[cls] = callback
        else:
            callback = emission.Emitter.of(callback, boxes=True)
        super().__setitem__(cls, callback)
        registrations.add(Registration(self._kind, (cls,), callback))


def start(*, is_late: bool) -> None:
    """Begin to watch. If that `is_late`, the program may have registered something already."""
    global _is_late
    _is_late = is_late
    watch_registry(templates.builtin_registry)
    watch_registry(imputils.builtin_registry)
    for kind, table in (
        ("box", pythonapi._boxers),
        ("unbox", pythonapi._unboxers),
        ("reflect", pythonapi._reflectors),
    ):
        table.functions = _WatchedTable(kind, table.functions)
    manager = datamodel.default_manager
    manager._handlers = _WatchedTable("model", manager._handlers)
    if "_toplevel_typing_context" in vars(cpu_target):
        _scan_typing(cpu_target.typing_context)
    if "_toplevel_target_context" in vars(cpu_target):
        _scan_lowering(cpu_target.target_context)


def catch_up() -> None:
    """Bring the index up to all that has been registered."""
    global _has_grown
    if _has_grown:
        cpu_target.target_context.refresh()
        _has_grown = False
    if typeof_impl.registry != _type_ofs:
        for cls, function in list(typeof_impl.registry.items()):
            is_own = is_own_function(function) and cls not in _type_ofs
            if (
                function is not _type_ofs.get(cls)
                and not is_own
                and not is_adapter_function(function)
            ):
                watched = typeof_impl.register(cls, watching.type_of(function))
                registrations.add(Registration("typeof", (cls,), watched))
        _type_ofs.update(typeof_impl.registry)
    registrations.file_new()


def foreign_model(cls: type) -> object:
    return _models.get(cls)


def registered_rewrites() -> list[tuple[str, type]]:
    """Return each rewrite with its stage, in Numba's order."""
    stages = sorted(rewrites.rewrite_registry.rewrites.items())
    return [(stage, cls) for stage, classes in stages for cls in classes]


def watch_registry(registry: Any) -> None:
    for name, items in list(vars(registry).items()):
        if type(items) is list:
            setattr(registry, name, _WatchedList(items))
            early = (one for item in items for one in _callbacks_in(item)) if _is_late else ()
            _foreign.update({id(one): one for one in early if _looks_foreign(one)})


def _callbacks_in(item: Any) -> Iterable[object]:
    if isinstance(item, tuple) and isinstance(item[-1], types.Type):
        return getattr(item[-1], "templates", ())  # It is a global, with its type.
    return (item,)


def _looks_foreign(item: Any) -> bool:
    """Judge a registration by its code, since nobody saw who made it."""
    if not isinstance(item, type):
        return holds_foreign_code(item[0] if isinstance(item, tuple) else item)
    made = [cls for cls in item.__mro__ if is_foreign_class(cls) and cls.__module__ != "abc"]
    made += [item] if is_foreign_class(item) else []
    members = (value for cls in made for name, value in vars(cls).items() if name != "key")
    return any(map(is_importable, made)) or any(map(holds_foreign_code, members))


def _is_foreign(item: object) -> bool:
    """Call this from the wrapper of the method that takes the item into a context."""
    return id(item) in _foreign or not numba_is_calling(sys._getframe(3))


def _add_function(template: Any, subject: object, rank: int, *, is_foreign: bool) -> None:
    if id(template) in registrations.own_templates or not is_foreign:
        registrations.own_templates[id(template)] = template
        if not is_foreign:
            registrations.own_subjects[id(subject)] = subject
        return
    _foreign[id(template)] = template
    if (id(template), id(subject)) not in _indexed:
        _indexed.add((id(template), id(subject)))
        watching.watch(template, is_callback=True)
        options = describers.template_options(template)
        registrations.add(Registration("typing", (subject,), template, options, rank))


def _add_attributes(template: Any, rank: int) -> None:
    watching.watch(template, is_callback=True)
    form = (getattr(template, "_attr", None), getattr(template, "is_method", None))
    options = f"{form} {describers.template_options(template)}"
    overload = getattr(template, "_overload_func", None)
    registrations.add(Registration("attribute", (template.key,), template, options, rank, overload))


def _add_lowering(table: str, item: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    emitter = emission.Emitter.of(item[0])
    registrations.add(Registration(table, item[1:], emitter, rank=rank))
    return emitter, *item[1:]


def _scan_typing(context: Any) -> None:
    for subject, some in context._functions.items():
        for rank, cls in enumerate(map(type, some)):
            _add_function(cls, subject, rank, is_foreign=_looks_foreign(cls))
    for reference, kind in list(context._globals.items()):
        subject = reference() if type(reference).__name__ == "ReferenceType" else reference
        for rank, cls in enumerate(getattr(kind, "templates", ())):
            _add_function(cls, subject, rank, is_foreign=_looks_foreign(cls))
    for some in context._attributes.values():
        for rank, template in enumerate(some):
            if _looks_foreign(type(template)):
                _add_attributes(template, rank)


def _scan_lowering(context: Any) -> None:
    for table in LOWERINGS.values():
        found = getattr(context, table)
        selectors = {(k,): v for k, v in found.items()} if isinstance(found, dict) else {(): found}
        for key, selector in selectors.items():
            for rank, (signature, function) in enumerate(selector.versions):
                if _looks_foreign(function):
                    emitter = _add_lowering(table, (function, *key, signature), rank)[0]
                    selector.versions[rank] = (signature, emitter)
                    selector._cache.clear()


# Each of the functions below wraps the method of Numba's that it is named for.


def registry_init(original: Any, self: Any, *arguments: Any, **keywords: Any) -> None:
    original(self, *arguments, **keywords)
    watch_registry(self)


def install_registry(original: Any, self: Any, registry: Any) -> None:
    if type(registry.functions) is list:
        watch_registry(registry)
    original(self, registry)


def insert_function(original: Any, self: Any, ft: Any) -> None:
    if self is cpu_target.typing_context:
        rank = len(self._functions.get(ft.key, ()))
        _add_function(type(ft), ft.key, rank, is_foreign=_is_foreign(type(ft)))
    original(self, ft)


def insert_attributes(original: Any, self: Any, at: Any) -> None:
    if self is cpu_target.typing_context and _is_foreign(type(at)):
        _add_attributes(at, len(self._attributes.get(at.key, ())))
    original(self, at)


def insert_global(original: Any, self: Any, gv: Any, gty: Any) -> None:
    if hasattr(gty, "templates") and self is cpu_target.typing_context:
        # Numba passes all of a function's templates whenever it adds one.
        for rank, template in enumerate(gty.templates):
            if id(template) not in registrations.own_templates or rank == len(gty.templates) - 1:
                _add_function(template, gv, rank, is_foreign=_is_foreign(template))
    original(self, gv, gty)


def insert_lowerings(table: str) -> Callable[[Any, Any, Any], None]:
    def insert(original: Any, self: Any, defns: Any) -> None:
        for item in defns:
            if self.typing_context is cpu_target.typing_context and _is_foreign(item):
                found = getattr(self, table)
                selector = found[item[1]] if isinstance(found, dict) else found
                original(self, [_add_lowering(table, item, len(selector.versions))])
            else:
                original(self, [item])

    return insert


def type_class_init(original: Any, cls: type, *arguments: Any) -> None:
    original(cls, *arguments)
    if not is_own_frame(sys._getframe(2)):
        watching.watch(cls, is_callback=False)


def set_compatible(original: Any, self: Any, fromty: Any, toty: Any, by: Any) -> None:
    original(self, fromty, toty, by)
    if not numba_is_calling(sys._getframe(2)):
        internals.note_call(registrations.without_addresses(f"{fromty} to {toty} is {by}"))


def set_llvm_option(original: Any, name: str, option: str) -> None:
    original(name, option)
    internals.note_call(option)
