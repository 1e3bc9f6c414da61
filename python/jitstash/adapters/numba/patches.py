"""Numba has no interface for another cache, so its methods are patched.

All that the patches need is looked up before the first is applied: on a Numba that lacks
something, apply() raises and changes nothing.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

from numba.core import caching, codegen, compiler, sigutils, targetconfig
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.target_extension import current_target
from numba.np.ufunc import wrappers
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from ..store import store_for
from . import history, payload, relocations
from .attempt import FunctionAttempt, WrapperAttempt, thread
from .extensions import home_of, is_known
from .key import NAMESPACE, Request
from .objects import options_of

_PARAMETERS = (
    (Dispatcher, "compile", "self sig"),
    (Dispatcher, "enable_caching", "self"),
    (CFunc, "compile", "self"),
    (CFunc, "enable_caching", "self"),
    (UFuncDispatcher, "_compile_core", "self sig flags locals"),
    (UFuncDispatcher, "enable_caching", "self"),
    (wrappers._GufuncWrapper, "_compile_wrapper", "self wrapper_name"),
    (wrappers, "GufWrapperCache", "py_func"),
    (caching.NullCache, "load_overload", "self sig target_context"),
    (caching.NullCache, "save_overload", "self sig cres"),
    (CPUContext, "add_dynamic_addr", "self builder intaddr info"),
    (CPUContext, "get_executable", "self library fndesc env"),
    (codegen.JITCodeLibrary, "serialize_using_object_code", "self"),
    (codegen.JITCPUCodegen, "unserialize_library", "self serialized"),
    (codegen.JitEngine, "is_symbol_defined", "self name"),
)
_RESULT_FIELDS = {
    *("typing_context", "target_context", "entry_point", "typing_error", "type_annotation"),
    *("signature", "objectmode", "lifted", "fndesc", "library", "call_helper", "environment"),
    *("metadata", "reload_init", "referenced_envs"),
}


def _load_overload(cache: object, sig: object, target_context: object) -> Any:
    attempt = thread.attempts[-1] if thread.attempts else None
    return attempt.load() if attempt and attempt.cache is cache and not attempt.asked else None


def _save_overload(cache: object, sig: object, cres: object) -> None:
    if thread.attempts and thread.attempts[-1].cache is cache:
        thread.attempts[-1].save(cres)


class _Marked(caching._Cache):  # type: ignore[misc]
    """Stands where cache=True would put a FunctionCache, which probes for a writable directory."""

    load_overload = _load_overload
    save_overload = _save_overload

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


def _mark(owner: Any, attribute: str, function: Any) -> None:
    setattr(owner, attribute, _Marked())
    # Numba drops cache=True when it pickles a function for a worker; attributes travel.
    function._jitstash_marked_in = relocations.process_name()


def _attempt(
    owner: Any, attribute: str, function: Any, ask: Callable[[], Request | None]
) -> FunctionAttempt:
    if type(getattr(owner, attribute)) is caching.FunctionCache:  # Marked before enable().
        _mark(owner, attribute, function)
    cache = getattr(owner, attribute)
    here = relocations.process_name()
    marked = isinstance(cache, _Marked) or vars(function).get("_jitstash_marked_in", here) != here
    mode = store_for(NAMESPACE).mode
    if mode == "none" or not getattr(cache, "enabled", True):
        return FunctionAttempt(cache, marked, False, ask if mode != "none" else lambda: None)
    wanted = marked or (mode == "all" and not _is_helper(owner, function))
    if not wanted and is_known(home_of(function)) and _is_helper(owner, function):
        return FunctionAttempt(cache, marked, False, lambda: None)
    return FunctionAttempt(cache, marked, wanted, ask)


def _is_helper(owner: Any, function: Any) -> bool:
    """Return whether only compiled code can call it. Its callers' entries hold its code."""
    if isinstance(owner, Dispatcher) and owner.targetoptions.get("no_cpython_wrapper"):
        return True
    nested = bool(thread.attempts)
    return nested and "<locals>" in function.__qualname__ and is_known(home_of(function))


def _request(owner: Any, sig: object) -> Request | None:
    if current_target() != "cpu":
        return None
    core = owner._compiler
    if isinstance(owner, Dispatcher):
        options_of(owner)  # While they are still whole.
    # Parsing empties a dictionary given as parallel=.
    options = {k: copy.copy(v) if isinstance(v, dict) else v for k, v in core.targetoptions.items()}
    flags = core._customize_flags(
        core.targetdescr.options.parse_as_flags(compiler.Flags(), options)
    )
    arguments, result = sigutils.normalize_signature(sig)
    return Request(
        owner, core.py_func, tuple(arguments), result, flags, core.locals, core.pipeline_class
    )


def _inspectable(request: Request, loaded: Any) -> Any:
    owner = request.owner
    inherited = history.Inherited.of(request.flags)
    compile_now = functools.partial(owner._compiler.compile, request.arguments, request.return_type)

    @functools.cache
    def compile_again() -> Any:
        with global_compiler_lock, targetconfig.ConfigStack().enter(inherited.as_flags()):
            return compile_now()

    result = payload.Inspectable(*loaded)
    result.compile_again = compile_again
    return result


def _compile_function(original: Any, self: Any, sig: Any) -> Any:
    if self.targetdescr is not cpu_target:
        return original(self, sig)
    arguments = tuple(sigutils.normalize_signature(sig)[0])
    text, past = history.signature_text(arguments), history.past_of(self)
    options: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if text in past and past[text].in_caller_only and arguments not in self.overloads:
        # Without the cache, a caller would have had it compiled already, in that caller's way.
        options = targetconfig.ConfigStack().enter(past[text].inherited.as_flags())
        if past[text].return_type and past[text].signature:
            sig = past[text].signature
    attempt = _attempt(self, "_cache", self.py_func, lambda: _request(self, sig))
    with attempt, options:
        entry_point = original(self, sig)
        if request := attempt.request:
            returns = (
                None
                if request.return_type is None
                else history.signature_text([request.return_type])
            )
            inherited = history.Inherited.of(request.flags)
            past[text] = history.Compiled(inherited, returns, set(attempt.uses), False, sig)
            if attempt.loaded:
                self.overloads[arguments] = _inspectable(request, self.overloads[arguments])
        if text in past:
            attempt.uses |= {(self, text), *past[text].uses}
    return entry_point


def _signatures(self: Any) -> list[object]:
    """List a callee's signatures as if its callers had been compiled, and not loaded."""
    if not thread.attempts and self._can_compile:
        for compiled in list(history.past_of(self).values()):
            if compiled.in_caller_only and compiled.signature is not None:
                self.compile(compiled.signature)
    return list(self.overloads)


def _compile_cfunc(original: Any, self: Any) -> Any:
    with _attempt(self, "_cache", self._pyfunc, lambda: _request(self, self._sig)):
        return original(self)


def _compile_kernel(original: Any, self: Any, sig: Any, flags: Any, locals: Any) -> Any:
    def ask() -> Request:
        arguments, result = sigutils.normalize_signature(sig)
        return Request(
            self, self.py_func, tuple(arguments), result, flags, locals, compiler.Compiler
        )

    with _attempt(self, "cache", self.py_func, ask):
        return original(self, sig, flags, locals)


def _compile_loop(original: Any, self: Any, wrapper_name: str) -> Any:
    with WrapperAttempt(self):
        return original(self, wrapper_name)


def _wrap(cls: type, name: str, replacement: Callable[..., Any]) -> None:
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(*arguments: Any, **keywords: Any) -> Any:
        return replacement(original, *arguments, **keywords)

    setattr(cls, name, method)


def _check_numba() -> None:
    for owner, name, expected in _PARAMETERS:
        found = " ".join(inspect.signature(getattr(owner, name)).parameters)
        if found != expected:
            raise TypeError(f"{name} takes ({found}), not ({expected})")
    if unknown := set(compiler.CompileResult._fields) ^ _RESULT_FIELDS:
        raise TypeError(f"CompileResult differs in {', '.join(sorted(unknown))}")


def apply() -> None:
    _check_numba()
    relocations.make_names_unique()
    os.register_at_fork(after_in_child=relocations.make_names_unique)
    CPUContext.add_dynamic_addr = relocations.load_address

    Dispatcher.enable_caching = lambda self: _mark(self, "_cache", self.py_func)
    CFunc.enable_caching = lambda self: _mark(self, "_cache", self._pyfunc)
    UFuncDispatcher.enable_caching = lambda self: _mark(self, "cache", self.py_func)
    Dispatcher.signatures = property(_signatures)
    wrappers.GufWrapperCache = _Marked
    caching.NullCache.load_overload = _load_overload
    caching.NullCache.save_overload = _save_overload
    _wrap(Dispatcher, "compile", _compile_function)
    _wrap(CFunc, "compile", _compile_cfunc)
    _wrap(UFuncDispatcher, "_compile_core", _compile_kernel)
    _wrap(wrappers._GufuncWrapper, "_compile_wrapper", _compile_loop)
