"""Does one lookup, and stores the compile after a miss. No failure here reaches the program."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numba.core import config, targetconfig
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from ..common.privacy import reach_of
from ..common.store import store_for
from . import history, manifest, payload, questions, repeated_warnings, trace
from .errors import Conflict, Uncacheable, reason_for
from .key import NAMESPACE, Key, Request, chosen_options, current_state, key_for
from .parts import Objects
from .snapshots import Snapshot

_LONGEST_CHAIN = 16


class _Thread(threading.local):
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []  # Callers come first.


thread = _Thread()


class Entry(NamedTuple):
    """Holds what a ufunc's loop needs to know of its kernel's entry."""

    digest: bytes
    key: Key
    objects: Objects
    label: str
    is_marked: bool


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Pause the garbage collector, which would take a seventh of a load's time and find little.

    Another thread could switch it too, or fork, in the meantime.
    """
    is_paused = gc.isenabled() and threading.active_count() == 1
    try:
        if is_paused:
            gc.disable()
        yield
    finally:
        if is_paused:
            gc.enable()


class Attempt:
    """Spans one call in which Numba reads its cache, compiles, and writes its cache."""

    def __init__(self, cache: object) -> None:
        self.cache = cache
        self.asked = False
        self._store = store_for(NAMESPACE)
        self._label = ""
        self._key: Key | None = None
        self._digest = b""
        self._refusal = ""
        self._compiling = False
        self._started = 0.0
        self._nested_seconds = 0.0
        self._until_exit = contextlib.ExitStack()

    def __enter__(self) -> None:
        thread.attempts.append(self)

    def __exit__(self, *_: object) -> None:
        thread.attempts.pop()
        if self._compiling:  # It failed, and will for the other ranks: let them fail side by side.
            self._store.decline(self._digest)
        self._until_exit.close()
        if thread.attempts:
            whole = time.perf_counter() - self._started if self._started else self._nested_seconds
            thread.attempts[-1]._nested_seconds += whole
        else:
            questions.forget_waiting()

    def load(self) -> Any:
        """Return what was cached, or None."""
        self.asked = True
        try:
            with trace.Untraced(), _without_collections():
                found = self._load()
        except Exception as error:
            self._refusal, found = reason_for(error), None
        if found is None and self._label:
            self._compiling, self._started = True, time.perf_counter()
            self._nested_seconds = 0.0
        return found

    def save(self, result: Any) -> None:
        if not self._compiling:
            return
        self._compiling = False
        # Cached callees have entries, and so times, of their own.
        self._save(result, time.perf_counter() - self._started - self._nested_seconds)

    def _save(self, result: Any, seconds: float) -> None:
        try:
            if self._refusal:
                raise Uncacheable(self._refusal)
            with trace.Untraced():
                value, entry = self._pack(result)
            reach = reach_of(
                holds_data=entry.objects.holds_data,
                asked=entry.is_marked,
                directory=config.CACHE_DIR,
            )
            notes = self._notes(entry)
            self._store.put(self._digest, value, self._label, seconds, notes=notes, reach=reach)
        except Exception as error:
            self._store.decline(self._digest, reason_for(error), self._label, seconds)

    def _peek(self, digest: bytes) -> bytes | None:
        self._digest = digest
        return self._until_exit.enter_context(self._store.peek_or_lock(digest))

    def _notes(self, entry: Entry) -> dict[str, object]:
        return entry.key.notes()

    def _load(self) -> Any:
        raise NotImplementedError

    def _pack(self, result: Any) -> tuple[bytes, Entry]:
        raise NotImplementedError


class FunctionAttempt(Attempt):
    """Caches a jitted function, a cfunc, or the kernel of a ufunc.

    A key keeps its first value, so entries whose callbacks answered otherwise form a chain: the
    first answer that differs from one entry's, with that entry's key, gives the key of the next.
    """

    _wanted: bool

    def __init__(
        self,
        cache: object,
        work: trace.Trace,
        ask: Callable[[], Request | None],
        *,
        marked: bool,
        wanted: bool,
        wanted_by_all: bool,
    ) -> None:
        super().__init__(cache)
        # The entry of a caller that is cached holds this function's code anyway.
        in_cached = any(isinstance(one, FunctionAttempt) and one._wanted for one in thread.attempts)
        self._is_unmarked = wanted_by_all and not (wanted or in_cached)
        self.request: Request | None = None
        self.snapshot: Snapshot | None = None  # After a hit, this has the values that were read.
        self.state = self._outer_state = trace.thread.state
        self._trace, self._marked, self._wanted, self._ask = work, marked, wanted, ask
        self._passed: tuple[manifest.Manifest, manifest.Difference] | None = None
        self._warnings: list[repeated_warnings.Given] = []
        self._collecting = contextlib.ExitStack()

    def __exit__(self, *_: object) -> None:
        trace.thread.state = self._outer_state
        super().__exit__()

    def _load(self) -> Any:
        request = self.request = self._ask()
        if request is None and len(thread.attempts) > 1:
            return None
        if request is not None and (self._wanted or self._is_unmarked):
            name = f"{request.function.__module__}.{request.function.__qualname__}"
            self._label = f"{name}({history.signature_label(request.arguments)})"
        state = current_state()
        self.state = trace.thread.state = state.digest
        if state.problem:
            self._trace.events.append(trace.Refusal(state.problem))
        if request is None:
            return None
        key = key_for(request, state)  # Its callers need the history even if it is not cached.
        self._key, digest = key, key.digest
        if not self._wanted:
            return None
        for _ in range(_LONGEST_CHAIN):
            if (found := self._peek(digest)) is None:
                self._until_exit.push(self._collecting)
                self._collecting.enter_context(repeated_warnings.collecting(self._warnings))
                return None
            stored, code = pickle.loads(found)
            check = manifest.Check(stored, request, key, self._trace)
            difference = check.first_difference()
            self._passed = difference and (stored, difference)
            if difference is None:
                with contextlib.suppress(Conflict):
                    result = self._accept(check, code, key)
                    self._store.count_hit(digest)
                    return result
            digest = hashlib.sha256(
                digest + ascii(difference and tuple(difference)).encode()
            ).digest()
        raise Uncacheable(f"{_LONGEST_CHAIN} entries in a row were made with other answers")

    def _save(self, result: Any, seconds: float) -> None:
        if self._wanted:
            super()._save(result, seconds)
        elif self._key is not None and self.request is not None:
            with contextlib.suppress(Exception), trace.Untraced():
                # This raises for most of what `--cache all` would have to compile each time.
                manifest.write(self._trace, self.request, self._key)
                self._store.note_unmarked(self._label, seconds)

    def _accept(self, check: manifest.Check, code: bytes, key: Key) -> Any:
        stored, warnings = payload.loads(code, check.objects)
        if not self._marked:  # The program expects a compile, and what comes with one.
            repeated_warnings.repeat(warnings, check.objects)
        result = stored.load(check.objects)
        # A ufunc's loops decide the types of its later results.
        for ufunc, arguments, options in check.accept():
            if all(signature.args != arguments for signature in ufunc._dispatcher.overloads):
                with targetconfig.ConfigStack().enter(options.as_flags()):
                    ufunc._compile_for_argtys(arguments)
        self.snapshot = check.objects.snapshot_without(None)
        self._tag(result, key, check.objects)
        return result

    def _pack(self, result: Any) -> tuple[bytes, Entry]:
        self._collecting.close()
        if self._key is None or self.request is None:
            raise Uncacheable("it has no key")
        written, objects = manifest.write(self._trace, self.request, self._key)
        if self._passed is not None:
            other, (step, _) = self._passed
            if written.expected_up_to(step) == other.expected_up_to(step):
                raise Uncacheable("a callback answers a check and a compile differently")
        warnings = repeated_warnings.to_store(self._warnings, objects)
        code = payload.dumps((payload.StoredFunction.of(result, objects), warnings), objects)
        value = pickle.dumps((written, code), pickle.HIGHEST_PROTOCOL)
        return value, self._tag(result, self._key, objects)

    def _tag(self, result: Any, key: Key, objects: Objects) -> Entry:
        entry = Entry(self._digest, key, objects, self._label, self._marked)
        if self.request is not None and isinstance(self.request.owner, UFuncDispatcher):
            result.library._jitstash_entry = entry
        return entry

    def _notes(self, entry: Entry) -> dict[str, object]:
        steps = (event for event in self._trace.flattened() if isinstance(event, questions.Step))
        answers: dict[str, bytes] = {}
        for step in steps:
            if step.answer.content:
                topic = f"source answer of {step.question.name}"
                answers[topic] = hashlib.sha256(
                    answers.get(topic, b"") + step.answer.content
                ).digest()
        flags = self.request.flags if self.request else None
        return (chosen_options(flags, entry.key.state) | super()._notes(entry)) | answers
