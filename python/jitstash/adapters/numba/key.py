"""Puts the first key of one compile together. It covers all but the answers of callbacks."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import sys
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
from numba.core import config, cpu_options
from numba.core.registry import cpu_target
from numba.parfors import parfor

from ..common.notes import option_notes
from . import bytecode, describers, history, interception, internals, registrations
from .errors import Uncacheable
from .fingerprint import Fingerprint, Role
from .ownership import is_own_class, is_own_function
from .parts import Objects, Part

# Raise the last number only to correct an unsound key: it empties every tier.
NAMESPACE = f"numba-{numba.__version__}-k2"
_LAYOUT = 2  # Raise this when an entry's pickles change, or a name that they refer to.

settings_by_state: dict[bytes, dict[str, object]] = {}


@dataclass(frozen=True)
class Request:
    """Describes one compile, as Numba is about to do it."""

    owner: Any  # The owner is a dispatcher or a cfunc.
    function: FunctionType
    arguments: tuple[object, ...]
    return_type: object
    flags: Any
    local_types: dict[str, object]
    pipeline: type

    def describe(self, walk: Fingerprint) -> None:
        walk.code(self.function)
        walk.values(type(self.owner), self.arguments, self.return_type)
        walk.values(bool(parfor.sequential_parfor_lowering))
        describers.describe_options(walk, self.flags.values() | {"pipeline_class": self.pipeline})
        walk.values(describers.without_ssa_names(self.local_types))


class State(NamedTuple):
    """Describes what holds for every compile at one moment."""

    digest: bytes
    problem: str | None
    topics: dict[str, object]
    callbacks: list[object]  # These belong to the general registrations.


@dataclass(frozen=True)
class Key:
    digest: bytes
    objects: Objects
    state: State
    walk: Fingerprint
    content: bytes

    def notes(self) -> dict[str, object]:
        """Return the ingredients by topic, for `jitstash explain`."""
        options = [word for word in self.walk.top.words if word[0] != "@"]
        notes: dict[str, object] = {"cpu": _machine(), "version": _versions(), **self.state.topics}
        notes["options"] = (options, notes["options"])
        for node in self.walk.nodes:
            function = node.subject
            if node.role is not Role.CODE or is_own_function(function):
                continue
            name = function.__qualname__
            topic = f"source function {function.__module__}.{name}"
            notes[topic] = bytecode.summarize(function.__code__).digest
            for read, (words, _) in node.reads.items():
                if not words.endswith("@"):  # A function has a topic of its own.
                    notes[f"source {'' if read.in_cell else 'global '}{read} in {name}"] = words
        return notes


def chosen_options(flags: Any, state: State) -> dict[str, object]:
    """Return the notes that name a compile's options and Numba's settings."""
    given = {f"NUMBA_{name}": value for name, value in settings_by_state[state.digest].items()}
    for name, value in (flags.values() if flags else {}).items():
        if value != flags.options[name].default:
            given["parallel" if name == "auto_parallel" else name] = _in_words(value)
    return option_notes(given)


def _in_words(value: Any) -> str:
    if isinstance(value, cpu_options.FastMathOptions):
        return "True" if value.flags == {"fast"} else " ".join(sorted(value.flags))
    if isinstance(value, cpu_options.ParallelOptions):
        return str(value.enabled) if value == type(value)(value.enabled) else repr(value)
    return "" if value is None else str(value)


def current_state() -> State:
    settings = internals.settings()
    cpu_target.target_context.refresh()  # Loaded code needs Numba's lazy set-up too.
    interception.catch_up()
    changes, problem = internals.changes()
    general = registrations.general()
    rewrites = interception.registered_rewrites()
    topics: dict[str, object] = {
        "options": settings,
        "changes to Numba": changes,
        "extensions": [(registration.text, registration.rank) for registration in general],
        "rewrites": [(stage, cls.__qualname__, is_own_class(cls)) for stage, cls in rewrites],
    }
    digest = hashlib.sha256(ascii(topics).encode()).digest()
    settings_by_state.setdefault(digest, settings)
    callbacks = [registration.callback for registration in general]
    callbacks += [cls for _, cls in rewrites if not is_own_class(cls)]
    return State(digest, problem, topics, callbacks)


def key_for(request: Request, state: State) -> Key:
    """Return the key, or raise Uncacheable. Either way, the process's history is updated."""
    walk = Fingerprint()
    part = Part(request.describe, walk)
    if walk.nodes and walk.nodes[0].role is Role.CODE:
        history.freeze(request.owner, walk.nodes[0])
    objects = Objects(state.callbacks)
    described = objects.add(part)
    if state.problem:
        raise Uncacheable(state.problem)
    if request.flags.force_pyobject:
        raise Uncacheable("it runs in object mode")
    rest = ascii((_LAYOUT, _versions(), _machine(), debug_lines(request, objects))).encode()
    digest = hashlib.sha256(described + state.digest + rest).digest()
    return Key(digest, objects, state, walk, part.content)


def check_unchanged(request: Request, key: Key) -> None:
    """Raise Uncacheable if something that ran since the key was made has changed its content."""
    part = Part(request.describe)
    Objects().add(part)
    if part.content != key.content or current_state().digest != key.state.digest:
        raise Uncacheable("what it reads changed while it was compiled")


def debug_lines(request: Request, objects: Objects) -> list[object]:
    """Return the files and lines that debug information would add to the code."""
    options = (getattr(one, "__dict__", {}).get("targetoptions") for one in objects.subjects)
    has_debug = any(isinstance(one, dict) and one.get("debug") for one in options)
    if not (has_debug or request.flags.debuginfo or config.DEBUGINFO_DEFAULT):
        return []
    codes = (function.__code__ for function in objects.code.values())
    return [
        (code.co_filename, code.co_firstlineno, bytecode.summarize(code).lines) for code in codes
    ]


def _machine() -> object:
    return cpu_target.target_context.codegen().magic_tuple()


@functools.cache
def _versions() -> tuple[object, ...]:
    # Without SciPy, Numba's linear algebra does not compile, or compiles to something else.
    scipy = importlib.import_module("scipy") if importlib.util.find_spec("scipy") else None
    libraries = [module.__version__ for module in (llvmlite, np, scipy) if module]
    return sys.implementation.cache_tag, sys.abiflags, tuple(sys.version_info), libraries
