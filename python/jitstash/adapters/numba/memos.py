"""Makes each of Numba's memos keep the trace of what it remembers.

Each function here wraps the method of Numba's that it is named for, and takes the original first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from numba.core import datamodel, targetconfig, types
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target

from ..common.store import store_for
from . import (
    bytecode,
    callbacks,
    history,
    interception,
    parts,
    registrations,
    snapshots,
    units,
    watching,
)
from .key import NAMESPACE
from .ownership import cells_of, is_own_function, is_own_module
from .questions import ask, current_flags, identity
from .trace import (
    Helper,
    Implementation,
    ModuleRead,
    Refusal,
    Scope,
    Trace,
    Untraced,
    note,
    thread,
)

_SWITCHES = ("_boundscheck", "enable_debuginfo", "enable_nrt")
# For each attribute of a module that a compile has read, this has the id of each value so far.
module_values: dict[ModuleRead, set[int]] = {}


def _outer_trace() -> Trace | None:
    """Return the trace to add to. Outside a compile, Numba's memos still fill for later ones."""
    return thread.trace or (Trace() if store_for(NAMESPACE).mode != "none" else None)


def _traces_of(template: type) -> dict[object, tuple[Trace, object]]:
    if "_jitstash_traces" not in vars(template):
        template._jitstash_traces = {}  # type: ignore[attr-defined]
    traces: dict[object, tuple[Trace, object]] = vars(template)["_jitstash_traces"]
    return traces


def _is_own(template: type) -> bool:
    return id(template) in registrations.own_templates or watching.is_asked_whole(template)


def _answering(function: Any, value: object) -> Callable[..., object]:
    """Return a function with the signature of the callback, which gives the answer it has given."""
    return functools.wraps(function)(lambda *_, **__: value)


def get_impl(original: Any, self: Any, args: Any, kws: Any) -> Any:
    cls, outer = type(self), _outer_trace()
    if outer is None or self.context is not cpu_target.typing_context:
        return original(self, args, kws)
    traces, flags = _traces_of(cls), current_flags()
    key = (identity(args), identity(kws), id(flags))
    if key in traces:
        trace = traces[key][0]
        if trace.scope is not None:
            trace.events[0].read_again()  # type: ignore[attr-defined]
        note(trace)
        return original(self, args, kws)

    def is_remembered() -> bool:
        top = targetconfig.ConfigStack.top_or_none()
        with Untraced():
            return (self.context, tuple(args), tuple(kws.items()), top) in cls._impl_cache

    trace = Trace()
    answer_parts: tuple[parts.Part, ...] = ()
    snapshot = None
    if not _is_own(cls):
        question = callbacks.Overload.of(cls, (tuple(args), dict(kws)), flags)
        if is_remembered():
            note(Refusal(f"{question.name} ran before enable()"))
            return original(self, args, kws)
        answer = ask(outer, question, question.run)
        value, answer_parts, snapshot = answer.result(), answer.parts, answer.snapshot
        self._overload_func = _answering(cls._overload_func, value)
        if question.is_remembered(answer):
            trace.scope = question.scope
            trace.events.append(outer.events[-1])
            if snapshot is not None:
                outer.events[-1].read_again()  # type: ignore[attr-defined]
        trace.implementation = value[-1] if isinstance(value, tuple) else value
    outer.events.append(trace)
    try:
        with trace, snapshots.applied(snapshot):
            dispatcher, new_args = original(self, args, kws)
    finally:
        vars(self).pop("_overload_func", None)
        if is_remembered():
            traces[key] = (trace, (args, kws))  # The types stay, and so their ids.
        elif trace.scope is not None:
            trace.scope.is_volatile = True
    if dispatcher is not None:
        dispatcher._jitstash_overload_of = (cls.key, answer_parts)
    return dispatcher, new_args


def intrinsic_generic(original: Any, self: Any, args: Any, kws: Any) -> Any:
    cls, outer = type(self), _outer_trace()
    if outer is None or self.context is not cpu_target.typing_context:
        return original(self, args, kws)
    traces, key = _traces_of(cls), (identity(args), identity(kws))
    if key in traces:
        note(traces[key][0])
        return original(self, args, kws)
    trace = Trace()
    if not _is_own(cls):
        question = callbacks.Intrinsic.of(cls, (tuple(args), dict(kws)), current_flags())
        with Untraced():
            is_known = (self.context, args, tuple(kws.items())) in cls._impl_cache
        if is_known:
            note(Refusal(f"the intrinsic {cls.key._name} ran before enable()"))
            return original(self, args, kws)
        self._definition_func = _answering(
            cls._definition_func, ask(outer, question, question.run).result()
        )
        trace.events.append(outer.events[-1])
    outer.events.append(trace)
    try:
        with trace:
            signature = original(self, args, kws)
    finally:
        vars(self).pop("_definition_func", None)
    if signature is not None:
        traces[key] = (trace, (args, kws))
    return signature


def note_new_dispatcher(dispatcher: Any) -> None:
    """Mark a dispatcher that Numba makes while it compiles. Its function derives from another."""
    if (trace := thread.trace) is not None and not trace.in_callback:
        dispatcher._jitstash_scope = trace.scope
        if dispatcher.py_func is trace.implementation:
            dispatcher._jitstash_events = [Implementation(dispatcher.py_func)]


def scope_for(owner: Any, function: Any, arguments: tuple[object, ...]) -> Scope | None:
    if "_jitstash_scope" in vars(owner):
        scope: Scope | None = owner._jitstash_scope
        return scope
    return None if is_own_function(function) else Scope.of(owner, arguments)


def _subroutine_event(context: Any, function: Any, signature: Any) -> Helper:
    """Numba names a subroutine without the options that it takes over from its first caller."""
    with Untraced():
        cells = [
            bytecode.scalar_text(cell) or str(cell if isinstance(cell, types.Type) else type(cell))
            for cell in cells_of(function)
        ]
        text = history.signature_text([signature, *cells, type(context.error_model)])
    fastmath = tuple(sorted(context.fastmath.flags)) if context.fastmath else ()
    options = (fastmath, *(getattr(context, name) for name in _SWITCHES))
    return Helper(units.helper_name(function, text), options)


def compile_subroutine(
    original: Any, self: Any, builder: Any, impl: Any, sig: Any, *rest: Any, **keywords: Any
) -> Any:
    if thread.trace is not None:
        note(_subroutine_event(self, impl, sig))
    return original(self, builder, impl, sig, *rest, **keywords)


def compile_new_subroutine(
    original: Any,
    self: Any,
    builder: Any,
    impl: Any,
    sig: Any,
    locals: Any = None,
    flags: Any = None,
) -> Any:
    outer = _outer_trace()
    if outer is None or self.typing_context is not cpu_target.typing_context:
        return original(self, builder, impl, sig, {} if locals is None else locals, flags)
    given = (sig, dict(locals or {}), flags and flags.values())

    @functools.cache
    def describe() -> tuple[parts.Part, ...]:
        def fill(walk: Any) -> None:
            walk.code(impl)
            walk.literals_of(impl)
            walk.values(given)

        with Untraced():
            return (parts.Part(fill),)

    trace = Trace()
    if outer.in_callback and not is_own_function(impl):
        describe()  # The code keeps the globals that the function has now.
        trace.events.append(Implementation(impl))
    event = _subroutine_event(self, impl, sig)
    earlier: Any = history.helpers.get(event.name)
    if earlier and earlier.in_caller_only and earlier.options != event.options:
        # Without the cache, a caller would have had it compiled already, in that caller's way.
        event, (fastmath, *switches) = Helper(event.name, earlier.options), earlier.options
        settings = dict(zip(_SWITCHES, switches, strict=True))
        self = self.subtarget(
            fastmath=bool(fastmath) and FastMathOptions(set(fastmath)), **settings
        )
    with trace:
        result = original(self, builder, impl, sig, {} if locals is None else locals, flags)
    history.note_helper(event.name, history.Compiled(thread.state, event.options))
    unit = units.Unit(trace, result.fndesc.mangled_name, lambda _: event, describe)
    result.library._jitstash_unit = unit
    unit.use()
    return result


def add_linking_library(original: Any, self: Any, library: Any) -> None:
    original(self, library)
    if unit := units.of(library):
        unit.use()


def model_lookup(original: Any, self: Any, fetype: Any) -> Any:
    model = self._cache.get(fetype)
    if model is None:
        return _make_model(original, self, fetype)
    if (trace := thread.trace) is not None:
        made = getattr(model, "_jitstash_trace", self)
        if made is self and interception.foreign_model(type(fetype)):
            note(Refusal(f"the data model of {type(fetype).__name__} was made before enable()"))
        elif made is not None and made is not self:
            trace.events.append(made)
    return model


def _make_model(original: Any, manager: Any, fetype: Any) -> Any:
    if manager is not datamodel.default_manager or _outer_trace() is None:
        return original(manager, fetype)
    with Trace() as trace:
        if (handler := interception.foreign_model(type(fetype))) is None:
            model = original(manager, fetype)
        else:
            question = callbacks.Model.of(handler, (fetype,), None)
            answer = ask(trace, question, lambda: original(manager, fetype))
            model = answer.result()
            trace.events += answer.inner.events  # These are the models of its members.
    model._jitstash_trace = trace if trace.events else None
    if trace.events:
        note(trace)
    return model


def lookup_resolve_cache(original: Any, self: Any, *arguments: Any) -> Any:
    """Until the outermost compile ends, Numba remembers that it could not type a call."""
    found = original(self, *arguments)
    if (trace := thread.trace) is not None:
        if found.has_failed_previously():
            trace.events += getattr(found, "_jitstash_events", ())
        else:
            found._jitstash_start = (trace.events, len(trace.events))
    return found


def mark_failure(original: Any, self: Any, *arguments: Any) -> None:
    original(self, *arguments)
    events, start = vars(self).pop("_jitstash_start", ([], 0))
    self._jitstash_events = events[start:]


def resolve_module_constants(original: Any, self: Any, typ: Any, attr: str) -> Any:
    """Numba's own jitted functions freeze attributes too, of modules such as NumPy."""
    module = typ.pymod
    if thread.trace is not None and not is_own_module(module):
        read = ModuleRead(module.__name__, attr)
        module_values.setdefault(read, set()).add(id(vars(module).get(attr)))
        note(read)
    return original(self, typ, attr)
