"""What a compile does to its process besides making code. A hit does the same."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from numba.np.ufunc.dufunc import DUFunc

from . import payload
from .fingerprint import Fingerprint
from .history import Compiled, Use, past_of

_warned: dict[Any, Any] = {}


@dataclass
class Effects:
    warnings: list[tuple[str, type[Warning], str, int]] = field(default_factory=list)
    # Each by the position of the ufunc or dispatcher in the fingerprint.
    new_loops: list[tuple[int, tuple[object, ...]]] = field(default_factory=list)
    callees: list[tuple[int, str, Compiled]] = field(default_factory=list)

    @contextlib.contextmanager
    def watching(self, walk: Fingerprint) -> Iterator[None]:
        ufuncs = {at: n.subject for at, n in enumerate(walk.nodes) if isinstance(n.subject, DUFunc)}
        before = {at: len(ufunc._dispatcher.overloads) for at, ufunc in ufuncs.items()}
        show = warnings.showwarning

        def note_and_show(message: Any, category: Any, file: str, line: int, *rest: Any) -> None:
            self.warnings.append((str(message), category, file, line))
            show(message, category, file, line, *rest)

        vars(warnings)["showwarning"] = note_and_show
        try:
            yield
        finally:
            if vars(warnings)["showwarning"] is note_and_show:
                warnings.showwarning = show
        for at, ufunc in ufuncs.items():
            added = list(ufunc._dispatcher.overloads)[before[at] :]
            self.new_loops += [(at, signature.args) for signature in added]

    def note_callees(self, uses: set[Use], walk: Fingerprint) -> None:
        for callee, text in uses:
            if id(callee) not in walk.positions or text not in past_of(callee):
                continue
            known = past_of(callee)[text]
            note = replace(known, uses=set(), in_caller_only=True)
            try:
                payload.dumps(note, walk)
            except Exception:
                note.signature = None
            self.callees.append((walk.positions[id(callee)], text, note))

    def repeat_warnings(self) -> None:
        for text, category, file, line in self.warnings:
            message = category.__new__(category, text)  # Numba's __init__ would decorate it again.
            message.msg = text  # type: ignore[attr-defined]
            warnings.warn_explicit(message, category, file, line, registry=_warned)

    def repeat(self, walk: Fingerprint) -> set[Use]:
        """Return the callees' signatures that the loaded code has within it."""
        uses = set()
        for at, text, note in self.callees:
            callee = walk.nodes[at].subject
            past_of(callee).setdefault(text, note)
            uses.add((callee, text))
        # A ufunc's loops decide the types of its later results.
        for at, arguments in self.new_loops:
            ufunc: Any = walk.nodes[at].subject
            if all(signature.args != arguments for signature in ufunc._dispatcher.overloads):
                ufunc._compile_for_argtys(arguments)
        return uses
