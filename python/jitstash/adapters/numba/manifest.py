"""Records the questions and answers of an entry's compile, and asks them again on a load."""

from __future__ import annotations

import hashlib
import importlib
import weakref
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numba.stencils.stencil import StencilFunc

from . import history
from .errors import Uncacheable
from .history import Compiled, Options
from .key import Key, Request, check_unchanged, debug_lines
from .memos import module_values
from .parts import Objects, Part
from .questions import Answer, Question, Step
from .references import References
from .snapshots import Snapshot
from .trace import Callee, Helper, Implementation, ModuleRead, NewLoop, Refusal, Scope, Trace

_NO_SCOPE, _ROOT_SCOPE = -1, -2


class _Ask(NamedTuple):
    question: int  # This and the scope are numbers among the references.
    scope: int
    number: int
    is_volatile: bool
    expected: bytes


class _Call(NamedTuple):
    callee: int  # This is a position among the objects.
    text: str
    options: Options
    signature: int | None
    expected: bytes


class Difference(NamedTuple):
    """Names the first step that had another answer, and a digest of that answer."""

    step: int
    found: bytes


@dataclass
class Manifest:
    references: list[bytes] = field(default_factory=list)
    steps: list[_Ask | _Call] = field(default_factory=list)
    helpers: list[tuple[bytes, Hashable]] = field(default_factory=list)
    module_reads: list[tuple[str, str]] = field(default_factory=list)
    rest: bytes = b""  # This digest covers the helpers, the module reads and debug information.
    loops: list[tuple[int, int, Options]] = field(default_factory=list)
    neighborhoods: dict[int, object] = field(default_factory=dict)  # Stencils have these after it.

    def expected_up_to(self, step: int) -> list[bytes]:
        return [*(one.expected for one in self.steps), self.rest][: step + 1]


def write(trace: Trace, request: Request, key: Key) -> tuple[Manifest, Objects]:
    """Return the manifest of a compile. Raise Uncacheable if no load could check the compile."""
    objects, manifest = key.objects.copy(), Manifest()
    references = References(objects, manifest.references)
    last: list[Hashable] = []  # These events may name an object that a later answer reaches.
    for event in trace.flattened():
        if isinstance(event, Step):
            manifest.steps.append(_ask_for(event, trace.scope, references, objects))
        elif isinstance(event, Callee):
            manifest.steps.append(_call_for(event, key, references, objects))
        elif isinstance(event, Helper):
            manifest.helpers.append(tuple(event))  # type: ignore[arg-type]
        elif isinstance(event, Refusal):
            raise Uncacheable(event.reason)
        else:
            last.append(event)
    for event in last:
        if isinstance(event, Implementation):
            if objects.positions.get(id(event.function)) not in objects.code:
                raise Uncacheable(f"a callback has {event.function.__qualname__} compiled")
        elif isinstance(event, ModuleRead) and event not in objects.module_reads:
            manifest.module_reads.append((event.module, event.attribute))
        elif isinstance(event, NewLoop):
            ufuncs = enumerate(getattr(one, "_dispatcher", None) for one in objects.subjects)
            found = (position for position, kernel in ufuncs if kernel is event.kernel())
            manifest.loops += [(at, references.add(event.arguments), event.options) for at in found]
    for position, subject in enumerate(objects.subjects):
        if type(subject) is StencilFunc:
            manifest.neighborhoods[position] = subject.neighborhood
    check_unchanged(request, key)
    manifest.rest = _rest(manifest, request, key, objects)
    return manifest, objects


def _ask_for(step: Step, root: Scope | None, references: References, objects: Objects) -> _Ask:
    question, scope = step.question, step.scope
    if id(question.callback) not in objects.positions:
        raise Uncacheable(f"only another callback leads to {question.name}")
    number = references.add(question)
    place = _NO_SCOPE if scope is None else _ROOT_SCOPE if scope is root else None
    if place is None:
        place = references.try_add(scope)
    if place is None:
        place, scope = _NO_SCOPE, None
    _check_stable(question, scope)
    is_volatile = scope is not None and scope.is_volatile
    return _Ask(number, place, step.number, is_volatile, _digest(step.answer, objects))


def _call_for(event: Callee, key: Key, references: References, objects: Objects) -> _Call:
    callee = event.owner()
    if callee is None or id(callee) not in objects.positions:
        raise Uncacheable("it calls a jitted function that only a callback leads to")
    compiled = history.past_of(callee)[event.signature]
    signature = None if compiled.signature is None else references.try_add(compiled.signature)
    expected = _how_compiled(callee, compiled, key)
    options: Any = event.options
    return _Call(objects.positions[id(callee)], event.signature, options, signature, expected)


def _check_stable(question: Question, scope: Scope | None) -> None:
    if len(question.contents) > 1 if scope is None else scope.is_unstable:
        raise Uncacheable(f"{question.name} has given different answers in this process")


def _digest(answer: Answer, objects: Objects) -> bytes:
    return _short(b"".join(map(objects.add, answer.parts))) if answer.parts else b""


def _short(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def _how_compiled(callee: Any, compiled: Compiled, key: Key) -> bytes:
    if compiled.is_ambiguous:
        raise Uncacheable(f"{callee.py_func.__qualname__} was compiled in two ways")
    state = b"" if compiled.state == key.state.digest else compiled.state
    return _short(state + ascii(compiled.options).encode())


def _rest(manifest: Manifest, request: Request, key: Key, objects: Objects) -> bytes:
    # Only a helper that is not what this compile would make of it needs a mention.
    unusual = []
    new: dict[bytes, Compiled] = {}
    for name, options in manifest.helpers:
        if (made := history.helpers.get(name)) is None:
            made = new.setdefault(name, Compiled(key.state.digest, options))
        if made.options != options or made.state != key.state.digest:
            unusual.append((name, made.state, made.options))
    values = [_module_value(ModuleRead(*read)) for read in manifest.module_reads]
    return _short(ascii((unusual, values, debug_lines(request, objects))).encode())


_module_digests: dict[ModuleRead, tuple[object, bytes]] = {}


def _module_value(read: ModuleRead) -> bytes:
    """Return a digest of a module's attribute that one of Numba's own functions froze."""
    module = importlib.import_module(read.module)
    value = getattr(module, read.attribute, None)
    seen = module_values.setdefault(read, set())
    seen.add(id(vars(module).get(read.attribute)))
    if len(seen) > 1:
        raise Uncacheable(f"{read.module}.{read.attribute} changed after Numba had read it")
    if read not in _module_digests or _module_digests[read][0] is not value:
        _module_digests[read] = (value, Objects().add(Part(lambda walk: walk.values(value))))
    return _module_digests[read][1]


class Check:
    """Asks an entry's questions in order, and stops at the first other answer."""

    def __init__(self, manifest: Manifest, request: Request, key: Key, trace: Trace) -> None:
        self.objects = key.objects.copy()
        self._manifest, self._request, self._key, self._trace = manifest, request, key, trace
        self._references = References(self.objects, manifest.references)
        self._events: list[Hashable] = []
        self._new_steps: list[Step] = []
        self._asked: Counter[Question] = Counter()
        self._new_callees: dict[tuple[Any, str], Compiled] = {}

    def first_difference(self) -> Difference | None:
        for at, step in enumerate(self._manifest.steps):
            found = self._ask(step) if isinstance(step, _Ask) else self._call(step)
            if found != step.expected:
                return Difference(at, found)
        if self._asked:
            check_unchanged(self._request, self._key)
        rest = _rest(self._manifest, self._request, self._key, self.objects)
        return None if rest == self._manifest.rest else Difference(len(self._manifest.steps), rest)

    def _ask(self, ask: _Ask) -> bytes:
        question: Question = self._references.get(ask.question)
        root = self._trace.scope
        scope = root if ask.scope == _ROOT_SCOPE else None
        if ask.scope >= 0:
            scope = self._references.get(ask.scope)
        step: Step | None = scope.steps.get((question, ask.number)) if scope else None
        # A callee that the process has compiled or loaded keeps the answers that it had then.
        is_settled = scope is not None and scope is not root and not ask.is_volatile
        if step is not None and (is_settled or not step.is_used):
            step.read_again()
        elif is_settled and scope is not None and scope.is_complete:
            return b"not asked"
        else:
            answer = question.obtain_for_check(self._asked[question])
            self._asked[question] += 1
            step = Step(question, scope, ask.number, answer)
            step.is_used = not is_settled
            self._new_steps.append(step)
        if scope is not None and ask.is_volatile:
            scope.is_volatile = True
        if scope is None or scope is not root:
            _check_stable(question, scope)
        self._events.append(step)
        return _digest(step.answer, self.objects)

    def _call(self, call: _Call) -> bytes:
        callee = self.objects.subjects[call.callee]
        compiled = history.past_of(callee).get(call.text)
        if compiled is None and (compiled := self._new_callees.get((callee, call.text))) is None:
            if any(history.signature_text(one) == call.text for one in _compiled_for(callee)):
                raise Uncacheable(f"{callee.py_func.__qualname__} was compiled before enable()")
            signature = None if call.signature is None else self._references.get(call.signature)
            compiled = Compiled(self._key.state.digest, call.options, True, signature)
            self._new_callees[callee, call.text] = compiled
        self._events.append(Callee(weakref.ref(callee), call.text, call.options))
        return _how_compiled(callee, compiled, self._key)

    def accept(self) -> list[tuple[Any, tuple[object, ...], Options]]:
        """Leave the process as the compile would have. Return the loops that it gave to ufuncs."""
        for question, count in self._asked.items():
            del question.waiting[:count]
        # An answer's code can have other answers inlined within it.
        answers = dict.fromkeys(event.answer for event in self._events if isinstance(event, Step))
        reads = [one for answer in answers for part in answer.parts for one in part.reads]
        for step in self._new_steps:
            step.enter()
            step.question.note_loaded(step.answer)
            if own := [one for part in step.answer.parts for one in part.reads]:
                step.answer.snapshot = Snapshot(own + reads)
            if step.answer.error is not None:
                step.answer.error.__traceback__ = None  # It would keep the program's frames.
        for event in self._events:
            if isinstance(event, Step) and event.scope is not None:
                event.is_used |= event.scope is self._trace.scope
                event.scope.is_complete |= not isinstance(event.scope.owner(), Question)
        # The function's own closure must not outlive it, unless a callee shares it.
        is_callee = any(one.py_func is self._request.function for one, _ in self._new_callees)
        snapshot = self.objects.snapshot_without(None if is_callee else self._request.function)
        callees = [weakref.ref(callee) for callee, _ in self._new_callees]
        for (callee, text), compiled in self._new_callees.items():
            compiled.snapshot, compiled.loaded_with = snapshot, callees
            history.past_of(callee).setdefault(text, compiled)
            vars(callee)["_jitstash_was_loaded_within"] = True
        manifest, events = self._manifest, self._trace.events
        for name, options in manifest.helpers:
            if name not in history.helpers:
                history.helpers[name] = Compiled(self._key.state.digest, options, True)
        for position, neighborhood in manifest.neighborhoods.items():
            self.objects.subjects[position].neighborhood = neighborhood
        events += self._events
        events += map(Helper._make, manifest.helpers)
        events += map(ModuleRead._make, manifest.module_reads)
        loops = [
            (self.objects.subjects[at], self._references.get(arguments), options)
            for at, arguments, options in manifest.loops
        ]
        events += (NewLoop(weakref.ref(ufunc._dispatcher), *rest) for ufunc, *rest in loops)
        return loops


def _compiled_for(callee: Any) -> Iterable[tuple[object, ...]]:
    return (getattr(signature, "args", signature) for signature in callee.overloads)
