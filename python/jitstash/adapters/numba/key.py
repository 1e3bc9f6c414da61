"""Puts the key of one compile together."""

from __future__ import annotations

import functools
import importlib.util
import re
import sys
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, types
from numba.core.registry import cpu_target

from . import bytecode, history, objects
from .extensions import Extensions, home_of, is_known
from .fingerprint import Fingerprint, Node, Uncacheable

# Raise the last number only to correct an unsound key: it empties every tier.
NAMESPACE = f"numba-{numba.__version__}-k1"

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

_extensions = Extensions()
# Numba keeps its compiled helpers when a setting changes, so earlier settings still count.
_settings_so_far: dict[str, None] = {}


@dataclass(frozen=True)
class Request:
    """One compile, as Numba is about to do it."""

    owner: Any  # The dispatcher or cfunc.
    function: FunctionType
    arguments: tuple[object, ...]
    return_type: object
    flags: Any
    local_types: dict[str, object]
    pipeline: type


@dataclass(frozen=True)
class Key:
    digest: bytes
    walk: Fingerprint
    setting: dict[str, object]  # The ingredients that are not source.

    def notes(self) -> dict[str, object]:
        """Return the ingredients by topic, for `jitstash explain`."""
        notes = dict(self.setting)
        for node in self.walk.nodes:
            function = node.subject
            if not isinstance(function, FunctionType) or is_known(home_of(function)):
                continue
            name = function.__qualname__
            topic = f"source function {home_of(function)}.{name}"
            notes[topic] = bytecode.summarize(function.__code__).digest
            for read, (words, _) in node.reads.items():
                if words != "@":  # A function, which has a topic of its own.
                    what = "" if read.in_cell else "global "
                    notes[f"source {what}{'.'.join((read.name, *read.attributes))} in {name}"] = (
                        words
                    )
        return notes


def _describe(request: Request) -> tuple[Fingerprint, Node, list[Node]]:
    """Return the fingerprint, its root, and the nodes that must be fully understood."""
    _extensions.update()
    walk = Fingerprint(_extensions)
    root = walk.add(
        request.function,
        type(request.owner),
        request.pipeline,
        (request.arguments, request.return_type),
        sorted(request.flags.values().items()),
        objects.without_ssa_names(request.local_types),
    )
    has_foreign_types = any(
        isinstance(node.subject, type)
        and types.Type in node.subject.__mro__
        and not is_known(home_of(node.subject))
        for node in walk.nodes
    )
    # A package that overloads `+` for its own type must not keep all else from being cached.
    strict = [root]
    for extension in _extensions.general:
        node = walk.add(extension.kind, extension.subjects, extension.code)
        if has_foreign_types or not extension.is_idle():
            strict.append(node)
        walk.runs_foreign_code = True
    return walk, root, walk.reachable(strict)


def key_for(request: Request) -> Key:
    """Return the key, or raise Uncacheable. Either way, the process's history is brought up."""
    walk, root, nodes = _describe(request)
    outdated = history.check_frozen(nodes, request.owner, root.children[0])
    outdated = outdated or history.check_seen(nodes)
    settings = _settings()
    if problem := next((problem for node in nodes for problem in node.problems), outdated):
        raise Uncacheable(problem)
    if request.flags.force_pyobject:
        raise Uncacheable("it runs in object mode")

    surprises = history.surprises(walk, root, history.Inherited.of(request.flags))
    machine = cpu_target.target_context.codegen().magic_tuple()
    walk.add(ascii((_versions(), machine, settings, surprises, _debug_lines(request, walk))))
    options = (root.words, settings, surprises)
    return Key(walk.digest(), walk, {"cpu": machine, "version": _versions(), "options": options})


def check_unchanged(request: Request, key: Key) -> None:
    """Raise Uncacheable if the user's code changed what it reads while the compiler ran it."""
    if not key.walk.runs_foreign_code:
        return
    _, root, nodes = _describe(request)
    problems = (problem for node in nodes for problem in node.problems)
    if problem := next(problems, history.check_frozen(nodes, request.owner, root.children[0])):
        raise Uncacheable(problem)


@functools.cache
def _versions() -> tuple[object, ...]:
    # Without SciPy, Numba's linear algebra does not compile, or compiles to something else.
    scipy = importlib.import_module("scipy") if importlib.util.find_spec("scipy") else None
    libraries = [module.__version__ for module in (llvmlite, np, scipy) if module]
    return sys.implementation.cache_tag, sys.abiflags, tuple(sys.version_info), libraries


@functools.cache
def _setting_names() -> tuple[list[str], list[str]]:
    names = [name for name in sorted(vars(config)) if name.isupper() and name[0] != "_"]
    watching = [name for name in names if _WATCHES_COMPILER.fullmatch(name)]
    relevant = [name for name in names if not _NO_EFFECT_ON_CODE.fullmatch(name)]
    return [name for name in relevant if name not in watching], watching


def _settings() -> tuple[str, list[str]]:
    relevant, watching = _setting_names()
    now = ascii([(name, getattr(config, name)) for name in relevant])
    _settings_so_far[now] = None
    for name in watching:
        if getattr(config, name) not in (0, None, "none"):
            raise Uncacheable(f"NUMBA_{name} is set, and shows the compiler at work")
    return now, list(_settings_so_far)


def _debug_lines(request: Request, walk: Fingerprint) -> list[object]:
    subjects = [node.subject for node in walk.nodes]
    options = (vars(subject).get("targetoptions", {}) for subject in filter(_has_options, subjects))
    if request.flags.debuginfo or config.DEBUGINFO_DEFAULT or any(o.get("debug") for o in options):
        return [bytecode.lines(f.__code__) for f in subjects if isinstance(f, FunctionType)]
    return []


def _has_options(subject: object) -> bool:
    return "targetoptions" in getattr(subject, "__dict__", ())
