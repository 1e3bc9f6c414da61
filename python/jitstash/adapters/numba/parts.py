"""Keeps the fingerprint of a key or an answer as it was, with the objects that it reached."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from ..common.privacy import SMALL_TABLES
from . import history, interception, watching
from .errors import Uncacheable, reason_for
from .fingerprint import Fingerprint, Role
from .snapshots import Snapshot


class Part:
    """Describes what `fill` adds to a fingerprint. It must be made outside any trace."""

    __slots__ = (
        "addresses",
        "code",
        "content",
        "data",
        "digest",
        "frozen",
        "module_reads",
        "problem",
        "reads",
        "subjects",
    )

    def __init__(self, fill: Callable[[Fingerprint], None], walk: Fingerprint | None = None):
        walk = walk or Fingerprint()
        self.frozen: list[history.Frozen] = []
        try:
            interception.catch_up()
            fill(walk)
            walk.finish()
            self.frozen = history.frozen_callees(walk)
            for node in walk.nodes:
                watching.watch(node.subject, is_callback=node.role is Role.CALLBACK)
        except Exception as error:
            walk.problems.insert(0, reason_for(error))
        self.problem = walk.problems[0] if walk.problems else None
        self.content = walk.content()
        self.digest = hashlib.sha256(self.content + ascii(walk.mutable).encode()).digest()
        self.subjects = [node.subject for node in walk.nodes]
        self.code = [node.subject for node in walk.nodes if node.role is Role.CODE]
        self.reads = [node.values for node in walk.nodes if node.values]
        self.addresses = list(walk.addresses)
        self.module_reads = walk.module_reads
        self.data = {hash(words): size for words, size in walk.data.items()}


class Objects:
    """Lists the live objects of one entry, in the order in which its key and answers reach them."""

    def __init__(self, callbacks: Iterable[object] = ()) -> None:
        self.subjects: list[Any] = []
        self.positions: dict[int, int] = {}
        self.code: dict[int, Any] = {}  # These are the functions that were described, by position.
        self.module_reads: set[tuple[str, str]] = set()
        self._data: dict[int, int] = {}
        self._addresses: dict[int, int] = {}
        self._added: dict[Part, bytes] = {}
        for callback in callbacks:
            self._position_of(callback)

    def copy(self) -> Objects:
        other = Objects()
        vars(other).update({name: value.copy() for name, value in vars(self).items()})
        return other

    @property
    def holds_data(self) -> bool:
        return sum(self._data.values()) > SMALL_TABLES

    def snapshot_without(self, function: object) -> Snapshot:
        found = (reads for part in self._added for reads in part.reads)
        return Snapshot(reads for reads in found if reads.function is not function)

    def add(self, part: Part) -> bytes:
        """Return a digest of the part, and of which of its objects were reached before."""
        if part not in self._added:
            changed = (frozen.problem for frozen in part.frozen if frozen.problem)
            if problem := part.problem or next(changed, None):
                raise Uncacheable(problem)
            positions = [self._position_of(subject) for subject in part.subjects]
            # Code has one cell for all functions that have one address.
            known = self._addresses
            positions += [known.setdefault(address, len(known)) for address in part.addresses]
            self.code.update({self.positions[id(function)]: function for function in part.code})
            self.module_reads |= part.module_reads
            self._data.update(part.data)
            self._added[part] = hashlib.sha256(part.digest + ascii(positions).encode()).digest()
        return self._added[part]

    def _position_of(self, subject: object) -> int:
        position = self.positions.setdefault(id(subject), len(self.subjects))
        if position == len(self.subjects):
            self.subjects.append(subject)
        return position
