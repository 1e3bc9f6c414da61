"""Looks up and stores one compile of a C-like source, for CuPy, PyCUDA, PyOpenCL and Warp."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping

from .headers import Headers
from .privacy import SMALL_TABLES, reach_of
from .store import Store, key_of


class SourceBuild:
    """Within it, the node's other processes wait for a key that load() has missed.

    `directory` is the framework's cache directory, which the user may have made private.
    """

    def __init__(
        self, store: Store, find_headers: Callable[[], Headers], directory: str | None = None
    ) -> None:
        self.headers = find_headers()
        self._store, self._find_headers, self._directory = store, find_headers, directory
        self._key_lock = contextlib.ExitStack()
        self._missed = b""
        self._start = time.perf_counter()

    def __enter__(self) -> SourceBuild:
        return self

    def __exit__(self, *_: object) -> None:
        with self._store.guard, self._key_lock:
            if self._missed:  # The compile failed, and the other ranks need not queue to fail.
                self._store.decline(self._missed)

    def load(self, *inputs: object) -> bytes | None:
        """Return what was built from these inputs and the headers, or None."""
        if self.headers.problem:
            return None
        with self._store.guard:
            key = key_of(inputs, sorted(self.headers.digests.items()))
            found = self._key_lock.enter_context(self._store.get_or_lock(key))
            self._missed = key if found is None else b""
            self._start = time.perf_counter()
            return found
        return None

    def save(
        self, value: bytes, label: str, notes: Mapping[str, object], problem: str = ""
    ) -> None:
        """Store what load() has missed, unless there is a problem, which `explain` then gives."""
        key, self._missed = self._missed, b""
        seconds = time.perf_counter() - self._start
        with self._store.guard, self._key_lock:
            problem = problem or self.headers.problem
            if not problem and self._find_headers() != self.headers:
                problem = "a header changed during the compile"
            if problem:
                self._store.decline(key, problem, label, seconds)
            elif key:
                holds_data = self.headers.literal_bytes > SMALL_TABLES
                reach = reach_of(holds_data=holds_data, directory=self._directory)
                notes = {**notes, **self.headers.notes()}
                self._store.put(key, value, label, seconds, notes=notes, reach=reach)
