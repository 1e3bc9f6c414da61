"""One lookup, and the compile and store that follow a miss. No failure here reaches the program."""

from __future__ import annotations

import contextlib
import hashlib
import threading
import time
from collections.abc import Callable
from typing import Any

from numba.core import compiler
from numba.core.registry import cpu_target
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from ..store import store_for
from . import history, payload
from .effects import Effects
from .fingerprint import Uncacheable
from .key import NAMESPACE, Key, Request, check_unchanged, key_for


class _Thread(threading.local):
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []  # Callers first.


thread = _Thread()


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Uncacheable) else f"{type(error).__name__}: {error}"


class Attempt:
    """Spans one call of a method of Numba's that asks its cache, compiles, and tells its cache."""

    def __init__(self, cache: object) -> None:
        self.cache = cache
        self.asked = False
        self._store = store_for(NAMESPACE)
        self.uses: set[history.Use] = set()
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
            thread.attempts[-1].uses |= self.uses
            whole = time.perf_counter() - self._started if self._started else self._nested_seconds
            thread.attempts[-1]._nested_seconds += whole

    def load(self) -> Any:
        """Return what was cached, or None."""
        self.asked = True
        try:
            found = self._load()
        except Exception as error:
            self._refusal, found = _reason(error), None
        if found is None and self._label:
            self._compiling, self._started = True, time.perf_counter()
        return found

    def save(self, result: Any) -> None:
        if not self._compiling:
            return
        self._compiling = False
        # Cached callees have entries, and so times, of their own.
        seconds = time.perf_counter() - self._started - self._nested_seconds
        try:
            if self._refusal:
                raise Uncacheable(self._refusal)
            value, private = self._pack(result)
            self._store.put(
                self._digest, value, self._label, seconds, notes=self._notes(), private=private
            )
        except Exception as error:
            self._store.decline(self._digest, _reason(error), self._label, seconds)

    def _fetch(self, digest: bytes) -> bytes | None:
        self._digest = digest
        return self._until_exit.enter_context(self._store.get_or_take_turn(digest))

    def _load(self) -> Any:
        raise NotImplementedError

    def _notes(self) -> dict[str, object]:
        return self._key.notes() if self._key else {}

    def _pack(self, result: Any) -> tuple[bytes, bool]:
        """Return the value to store, and whether it must stay on the node."""
        raise NotImplementedError


class FunctionAttempt(Attempt):
    """For a jitted function, a cfunc, or the kernel of a ufunc."""

    def __init__(
        self, cache: object, marked: bool, wanted: bool, ask: Callable[[], Request | None]
    ):
        super().__init__(cache)
        self.request: Request | None = None
        self.loaded = False
        self._marked, self._wanted, self._ask = marked, wanted, ask
        self._effects = Effects()
        self._watching = contextlib.ExitStack()

    def _load(self) -> Any:
        request = self.request = self._ask()
        if request is None:
            return None
        if self._wanted:
            name = f"{request.function.__module__}.{request.function.__qualname__}"
            self._label = f"{name}({history.signature_text(request.arguments)})"
        cpu_target.target_context.refresh()  # Loaded code needs Numba's lazy set-up too.
        key = key_for(request)  # Also if it is not wanted: its callers' keys need the history.
        if not self._wanted:
            return None
        if not self._marked and request.pipeline is not compiler.Compiler:
            raise Uncacheable("it has a compiler pipeline of its own")
        self._key = key
        data = self._fetch(key.digest)
        if data is None:
            self._until_exit.push(self._watching)
            self._watching.enter_context(self._effects.watching(key.walk))
            return None
        stored, effects = payload.loads(data, key.walk)
        if not self._marked:  # The program expects a compile, and what comes with one.
            effects.repeat_warnings()
        result = stored.load(key.walk)
        self.uses |= effects.repeat(key.walk)
        self.loaded = True
        self._tag(result, key)
        return result

    def _pack(self, result: Any) -> tuple[bytes, bool]:
        self._watching.close()
        if self._key is None or self.request is None:
            raise Uncacheable("it has no key")
        walk = self._key.walk
        check_unchanged(self.request, self._key)
        self._effects.note_callees(self.uses, walk)
        value = payload.dumps((payload.StoredFunction.of(result, walk), self._effects), walk)
        return value, self._tag(result, self._key)

    def _tag(self, result: Any, key: Key) -> bool:
        private = key.walk.holds_data and not self._marked
        if self.request is not None and isinstance(self.request.owner, UFuncDispatcher):
            result.library._jitstash_entry = (key, self._label, private)
        return private


class WrapperAttempt(Attempt):
    """For the loop around a gufunc's kernel. It holds a copy of the kernel, by its symbol."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__(wrapper.cache)
        self._wrapper = wrapper

    def _load(self) -> Any:
        wrapper = self._wrapper
        if not hasattr(wrapper.library, "_jitstash_entry"):
            return None
        key, label, self._private = wrapper.library._jitstash_entry
        self._key, self._walk, self._label = key, key.walk, f"loop of {label}"
        # Symbols differ between compiles. With the symbol in the first key, every node of a cold
        # job would have an entry of its own to publish.
        for symbol in ("", wrapper.fndesc.mangled_name):
            layout = ascii((wrapper.sin, wrapper.sout, symbol)).encode()
            data = self._fetch(hashlib.sha256(key.digest + layout).digest())
            if data is None:
                break
            kernel_symbol, stored = payload.loads(data, self._walk)
            if kernel_symbol == wrapper.fndesc.mangled_name:
                return stored.load(self._walk)
        return None

    def _pack(self, result: Any) -> tuple[bytes, bool]:
        stored = payload.StoredLibrary.of(result, self._walk)
        return payload.dumps((self._wrapper.fndesc.mangled_name, stored), self._walk), self._private
