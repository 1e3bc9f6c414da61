"""Wraps Numba's compile methods and caches, to choose what is cached and to trace the work."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from numba.core import caching, compiler, sigutils, targetconfig
from numba.core import dispatcher as dispatcher_module
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.target_extension import current_target

from ..common.store import store_for
from . import history, internals, memos, payload, snapshots, trace, units
from .attempt import FunctionAttempt, thread
from .describers import options_of
from .key import NAMESPACE, Request, settings_by_state
from .ownership import is_adapter_frame, is_own_function
from .trace import NewLoop, Refusal, Trace, Untraced, note


def load_overload(cache: object, sig: object, target_context: object) -> Any:
    attempt = thread.attempts[-1] if thread.attempts else None
    return attempt.load() if attempt and attempt.cache is cache and not attempt.asked else None


def save_overload(cache: object, sig: object, cres: object) -> None:
    if thread.attempts and thread.attempts[-1].cache is cache:
        thread.attempts[-1].save(cres)


class Marked(caching._Cache):  # type: ignore[misc]
    """Replaces the FunctionCache of cache=True, which probes for a writable directory."""

    load_overload = load_overload
    save_overload = save_overload

    def __init__(self, py_func: object = None) -> None:
        self.enabled = True

    @property
    def cache_path(self) -> str | None:
        return os.environ.get("NUMBA_CACHE_DIR")

    def enable(self) -> None:
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    def flush(self) -> None:
        """Do nothing: recompile() computes the keys afresh."""


def mark(owner: Any, attribute: str) -> None:
    setattr(owner, attribute, Marked())


def _cache_attribute(owner: object) -> str:
    return "_cache" if isinstance(owner, Dispatcher) else "cache"


def reduce_states(original: Any, self: Any) -> Any:
    """Numba drops cache=True when it pickles a function for a worker, but attributes travel."""
    self.py_func._jitstash_is_marked = isinstance(getattr(self, _cache_attribute(self)), Marked)
    return original(self)


def init_dispatcher(original: Any, self: Any, *arguments: Any, **keywords: Any) -> None:
    original(self, *arguments, **keywords)
    memos.note_new_dispatcher(self)
    is_unpickled = sys._getframe(2).f_code.co_name == "_rebuild"
    if is_unpickled and getattr(self.py_func, "_jitstash_is_marked", False):
        mark(self, _cache_attribute(self))


def _attempt(
    owner: Any, attribute: str, function: Any, work: Trace, ask: Callable[[], Request | None]
) -> FunctionAttempt:
    if type(getattr(owner, attribute)) is caching.FunctionCache:  # It was marked before enable().
        mark(owner, attribute)
    cache = getattr(owner, attribute)
    marked = isinstance(cache, Marked)
    if not isinstance(cache, (Marked, caching.NullCache)) or current_target() != "cpu":
        work.events.append(Refusal(f"{function.__qualname__} has a cache or a target of its own"))
    is_helper = _is_helper(owner, function)
    is_enabled = getattr(cache, "enabled", True)
    by_all = is_enabled and not is_helper and isinstance(cache, (Marked, caching.NullCache))
    wanted = is_enabled and (marked or (store_for(NAMESPACE).mode == "all" and not is_helper))
    if not wanted and is_helper and (is_own_function(function) or "_jitstash_scope" in vars(owner)):
        ask = type(None)  # It needs no key, since its caller's key or an answer describes it.
    return FunctionAttempt(cache, work, ask, marked=marked, wanted=wanted, wanted_by_all=by_all)


def _is_helper(owner: Any, function: Any) -> bool:
    """Return whether only compiled code can call it. Its callers' entries hold its code."""
    if isinstance(owner, Dispatcher) and owner.targetoptions.get("no_cpython_wrapper"):
        return True
    nested = bool(thread.attempts)
    return nested and "<locals>" in function.__qualname__ and is_own_function(function)


def _is_off() -> bool:
    return store_for(NAMESPACE).mode == "none"


def _trace_for(owner: Any, function: Any, arguments: tuple[object, ...]) -> Trace:
    with Untraced():
        work = Trace(memos.scope_for(owner, function, arguments))
    work.events += vars(owner).get("_jitstash_events", ())
    return work


def _request(owner: Any, sig: object) -> Request | None:
    if current_target() != "cpu":
        return None
    core = owner._compiler
    if isinstance(owner, Dispatcher):
        options_of(owner)  # Compiling changes the options, so they are noted first.
    # Parsing empties a dictionary given as parallel=.
    options = {k: copy.copy(v) if isinstance(v, dict) else v for k, v in core.targetoptions.items()}
    flags = core._customize_flags(
        core.targetdescr.options.parse_as_flags(compiler.Flags(), options)
    )
    arguments, result = sigutils.normalize_signature(sig)
    return Request(
        owner, core.py_func, tuple(arguments), result, flags, core.locals, core.pipeline_class
    )


def _inspectable(request: Request, loaded: Any, snapshot: snapshots.Snapshot) -> Any:
    owner = request.owner
    inherited = units.options_now(owner.targetoptions, None)
    compile_now = functools.partial(owner._compiler.compile, request.arguments, request.return_type)

    @functools.cache
    def compile_again() -> Any:
        with (
            global_compiler_lock,
            targetconfig.ConfigStack().enter(inherited.as_flags()),
            snapshots.applied(snapshot),
        ):
            return compile_now()

    result = payload.Inspectable(*loaded)
    result.compile_again = compile_again
    return result


def compile_function(original: Any, self: Any, sig: Any) -> Any:
    if self.targetdescr is not cpu_target or _is_off():
        with Untraced():
            entry_point = original(self, sig)
        note(Refusal("it calls a function for another target"))
        return entry_point
    given, returns = sigutils.normalize_signature(sig)
    with global_compiler_lock:
        if tuple(given) not in self.overloads:
            entry_point = _compile_new(original, self, sig, tuple(given))
        else:
            entry_point = original(self, sig)
        # Object mode files a result under other types, and compiled code cannot call it.
        if (result := self.overloads.get(tuple(given))) is not None:
            units.use_result(result, self.py_func.__qualname__, returns)
        return entry_point


def _compile_new(original: Any, self: Any, sig: Any, arguments: tuple[object, ...]) -> Any:
    with Untraced():
        earlier = units.earlier_compile(self, arguments)
        given = earlier and earlier.signature
        if given is not None and tuple(sigutils.normalize_signature(given)[0]) != arguments:
            earlier = None  # Other types have the same name.
    work = _trace_for(self, self.py_func, arguments)
    attempt = _attempt(self, "_cache", self.py_func, work, lambda: _request(self, sig))
    with contextlib.ExitStack() as contexts:
        if earlier and earlier.in_caller_only and isinstance(earlier.options, history.Options):
            # Without the cache, a caller would have had it compiled already, in that caller's way.
            contexts.enter_context(targetconfig.ConfigStack().enter(earlier.options.as_flags()))
            contexts.enter_context(snapshots.applied(earlier.snapshot))
            contexts.enter_context(internals.with_settings(settings_by_state[earlier.state]))
            if earlier.signature is not None:
                sig = earlier.signature
        try:
            with attempt, work:
                entry_point = original(self, sig)
        except BaseException:
            _note_failure(self, arguments, work)
            raise
        if arguments not in self.overloads:
            return entry_point
        with Untraced():
            options = units.options_now(self.targetoptions, sigutils.normalize_signature(sig)[1])
            made = history.Compiled(attempt.state, options, signature=sig)
            units.add_function(self, self.overloads[arguments], work, arguments, made)
            if attempt.snapshot and attempt.request:
                self.overloads[arguments] = _inspectable(
                    attempt.request, self.overloads[arguments], attempt.snapshot
                )
    return entry_point


def _note_failure(dispatcher: Any, arguments: tuple[object, ...], work: Trace) -> None:
    """The caller may go on with other types, and Numba remembers an error of typing."""
    with Untraced():
        failures = vars(dispatcher).setdefault("_jitstash_failures", {})
        first = failures.setdefault(arguments, work)
    note(first, work)


def overloads(self: Any) -> Any:
    """Give a function's code as if its callers had been compiled, and not loaded."""
    found = self.__dict__["overloads"]
    has_history = self._can_compile and "_jitstash_scope" not in self.__dict__
    if not has_history or _is_for_one_call(sys._getframe(1)):
        return found
    if (work := trace.thread.trace) is not None and not work.in_callback:
        note(Refusal(f"it depends on what {self.py_func.__qualname__} was compiled for before"))
    if "_jitstash_was_loaded_within" in self.__dict__:
        with global_compiler_lock, Untraced():
            _compile_loaded_signatures(self)
    return found


def _compile_loaded_signatures(dispatcher: Any) -> None:
    """Compile each signature that only a loaded caller has, and give it its place in the order."""
    if dispatcher.is_compiling:
        return
    past, found = history.past_of(dispatcher), dispatcher.overloads
    for compiled in list(past.values()):
        if compiled.in_caller_only and compiled.signature is not None:
            dispatcher.compile(compiled.signature)
    ranks = {text: rank for rank, text in enumerate(past)}
    for arguments in sorted(found, key=lambda one: ranks.get(history.signature_text(one), -1)):
        found.move_to_end(arguments)
    vars(dispatcher).pop("_jitstash_was_loaded_within", None)


def _is_for_one_call(start: FrameType) -> bool:
    """Return whether the reader wants one signature, which it has compiled if that is missing."""
    frame: FrameType | None = start
    while frame is not None and frame.f_globals is vars(dispatcher_module):
        if frame.f_code.co_name in _FOR_ONE_CALL:
            return True
        frame = frame.f_back
    return frame is start and is_adapter_frame(start)


_FOR_ONE_CALL = ("__init__", "compile", "get_call_template", "get_overload", "get_compile_result")


def set_overloads(self: Any, value: object) -> None:
    self.__dict__["overloads"] = value


def recompile(original: Any, self: Any) -> None:
    """Compile what loaded callers hold first, since that keeps the code that is now replaced."""
    found = [one for compiled in history.past_of(self).values() for one in compiled.loaded_with]
    for callee in dict.fromkeys(reference() for reference in found):
        if isinstance(callee, Dispatcher):
            callee.signatures  # noqa: B018 - Reading them compiles them.
    for compiled in history.past_of(self).values():
        compiled.snapshot = None
    original(self)


def compile_cfunc(original: Any, self: Any) -> Any:
    if _is_off():
        return original(self)
    work = _trace_for(self, self._pyfunc, ())
    ask = functools.partial(_request, self, self._sig)
    with global_compiler_lock, _attempt(self, "_cache", self._pyfunc, work, ask), work:
        return original(self)


def compile_kernel(original: Any, self: Any, sig: Any, flags: Any, locals: Any) -> Any:
    if _is_off():
        return original(self, sig, flags, locals)
    given, returns = sigutils.normalize_signature(sig)
    arguments = tuple(given)
    request = Request(self, self.py_func, arguments, returns, flags, locals, compiler.Compiler)
    work = _trace_for(self, self.py_func, arguments)
    with global_compiler_lock:
        attempt = _attempt(self, "cache", self.py_func, work, lambda: request)
        try:
            with attempt, work:
                result = original(self, sig, flags, locals)
        except BaseException:
            note(work)
            raise
        with Untraced():
            options = units.options_now(self.targetoptions, returns)
            units.add_function(
                self, result, work, arguments, history.Compiled(attempt.state, options)
            )
        note(NewLoop(weakref.ref(self), arguments, options))
        units.use_result(result, self.py_func.__qualname__, returns)
        return result
