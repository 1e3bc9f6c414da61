"""Looks up and stores the result of a step whose inputs are known only once it has run.

An entry holds the questions that its step asked, a digest of their answers, and the result. If the
answers differ now, the next key is made from them, and that entry has questions of its own.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..common.privacy import reach_of
from ..common.store import Store, key_of

_LONGEST_CHAIN = 12


class Unknown(Exception):
    """A step may have inputs that cannot be named. The message says why."""


class Lookup:
    """Within it, the node's other processes wait for a key that load() has missed."""

    def __init__(self, store: Store, label: str) -> None:
        self._store = store
        self._label = without_hashes(label)
        self._key_lock = contextlib.ExitStack()
        self._missed = b""
        self._problem = ""
        self._start = time.perf_counter()

    def __enter__(self) -> Lookup:
        return self

    def __exit__(self, *_: object) -> None:
        with self._store.guard, self._key_lock:
            if self._missed:  # The step failed, and the other ranks need not queue to fail.
                self._store.decline(self._missed)

    @property
    def may_save(self) -> bool:
        return bool(self._missed) and not self._problem

    def load(self, inputs: object, answer: Callable[[Any], object]) -> Any:
        """Return the result whose questions have the same answers now, or None."""
        key = key_of(inputs)
        for _ in range(_LONGEST_CHAIN):
            found = self._key_lock.enter_context(self._store.peek_or_lock(key))
            if found is None:
                self._missed, self._start = key, time.perf_counter()
                return None
            questions, answers, result = pickle.loads(found)
            now = key_of(answer(questions))
            if now == answers:
                self._store.count_hit(key)
                return result
            key = key_of(key, now)
        raise Unknown("its inputs have changed in too many ways")

    def give_up(self, problem: Unknown) -> None:
        """Store nothing, and let the other ranks go ahead at once."""
        self._problem = str(problem)
        key, self._missed = self._missed, b""
        self._store.decline(key)
        self._key_lock.close()

    def save(self, entry: tuple[Any, object, Any], notes: Mapping[str, object], data: bool) -> None:
        """Store the questions, their answers and the result, which may hold `data`."""
        questions, answers, result = entry
        value = pickle.dumps((questions, key_of(answers), result), protocol=4)
        seconds, reach = time.perf_counter() - self._start, reach_of(holds_data=data)
        self._store.put(self._missed, value, self._label, seconds, notes=notes, reach=reach)
        self._missed = b""

    def count_if_unsaved(self) -> None:
        if self._problem:
            self._store.decline(b"", self._problem, self._label, time.perf_counter() - self._start)


def without_hashes(text: str) -> str:
    """Frameworks name a module by a hash of its key, which would hide what has changed."""
    return re.sub(r"_?[0-9a-f]{20,}", "", text)


def write_whole(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    unfinished = f"{path}.{os.urandom(8).hex()}"
    with open(unfinished, "xb", opener=lambda name, flags: os.open(name, flags, 0o700)) as file:
        file.write(content)
    os.replace(unfinished, path)
