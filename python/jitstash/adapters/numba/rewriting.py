"""Asks a foreign rewrite whether it would change a function.

A check has no function to show. So a rewrite can be asked again only if it declines after it has
seen no more than the variables' types. Any other use of the function means a compile.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import operator
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import compiler, ir, rewrites, types, utils
from numba.core.registry import cpu_target

from . import history, units
from .ownership import is_own_class
from .questions import Answer, Question, ask, current_flags
from .stand_ins import TypeOfClass, Unknown, Watch
from .trace import Refusal, Untraced, note, thread

if TYPE_CHECKING:
    from .fingerprint import Fingerprint

_NAMES = {id(kind): name for name, kind in vars(types).items() if isinstance(kind, types.Type)}
_FOREIGN = "*"
# Numba compiles a helper of its own once. This has the answer that one got within loaded code, or
# None once the helper has been compiled here.
_for_helpers: dict[Question, Answer | None] = {}


class _Begun(NamedTuple):
    """Holds a rewrite that has used the function, for the compile to go on with."""

    rewrite: Any  # It is None if only a new instance can go on.
    matches: list[object]  # Its match() has returned these so far.
    held: dict[str, int]  # These attributes are to hold what is given, by position.


class Rewrite(Question, kind="rewrite"):
    """The callback is the class. The arguments are the types, the blocks' number, and a helper."""

    @property
    def name(self) -> str:
        return f"the rewrite {self.callback.__name__}"

    def run(self) -> object:
        words, foreign, count, _ = self.arguments
        state = compiler.StateDict(typingctx=cpu_target.typing_context)
        state.func_ir, state.typemap, state.calltypes = object.__new__(ir.FunctionIR), None, None
        known: dict[str, Any] = {}
        if words is not None:
            names, others = words.split(), iter(foreign)
            known = {word: _type_for(word) for word in {*names} - {_FOREIGN}}
            kinds = (next(others) if word == _FOREIGN else known[word] for word in names)
            state.typemap, state.calltypes = utils.UniqueDict(enumerate(kinds)), utils.UniqueDict()
        given = _given(state, [object.__new__(ir.Block) for _ in range(count)])
        stand_ins = [kind for kind in known.values() if type(kind) is TypeOfClass]
        return _offer(self.callback, given, stand_ins)

    def describe(self, walk: Fingerprint, value: Any) -> None:
        walk.problem(f"{self.name} looks at the function")

    def can_use(self, answer: Answer) -> bool:
        can_go_on = answer.value is None or answer.value.rewrite is not None
        return answer.error is None and can_go_on and super().can_use(answer)

    def note_loaded(self, answer: Answer) -> None:
        if self.arguments[-1]:
            _for_helpers.setdefault(self, answer)


def _given(state: Any, blocks: list[Any]) -> list[Any]:
    return [state, state.func_ir, state.typemap, state.calltypes, *reversed(blocks)]


def _offer(cls: type, given: list[Any], stand_ins: list[Any] | None) -> _Begun | None:
    """Start the rewrite as Numba does. Return None if it declines each block without a look."""
    state, function, typemap, calltypes, *blocks = given
    watched = [one for one in (*given, *(stand_ins or ())) if one is not None]
    holders = [*map(sys.getrefcount, watched)]
    watch, rewrite = Watch(watched, is_check=stand_ins is not None), None
    matches: list[object] = []
    with contextlib.suppress(Unknown), watch:
        rewrite = cls(state)
        while len(matches) < len(blocks) and not watch.was_used:
            matches.append(rewrite.match(function, blocks[len(matches)], typemap, calltypes))
            watch.was_used |= bool(matches[-1])
    if watch.was_used and stand_ins is None:
        return _Begun(rewrite, matches, {})
    # What the rewrite has put anywhere but in its own attributes, other code can look at later.
    members = getattr(rewrite, "__dict__", {})
    places = {id(one): at for at, one in enumerate(given) if one is not None}
    held = {name: places[id(value)] for name, value in members.items() if id(value) in places}
    members.update(dict.fromkeys(held))
    if not watch.was_used:
        rewrite = members = None
    if any(map(operator.gt, [*map(sys.getrefcount, watched)], holders)):
        return _Begun(rewrites.Rewrite() if stand_ins is None else None, [], {})
    return _Begun(rewrite, matches, held) if watch.was_used else None


@functools.cache
def _class_word(cls: Any) -> str:
    return f"{cls.__module__}:{cls.__name__}" if is_own_class(cls) else _FOREIGN


@functools.cache
def _type_for(word: str) -> object:
    module, _, name = word.rpartition(":")
    return TypeOfClass(vars(importlib.import_module(module))[name]) if module else vars(types)[name]


def _question_for(cls: type, state: Any, *, is_helper: bool) -> Question:
    kinds = [*(state.typemap or {}).values()]
    words = [_NAMES.get(id(kind)) or _class_word(kind.__class__) for kind in kinds]
    foreign = tuple(kind for kind, word in zip(kinds, words, strict=True) if word == _FOREIGN)
    helper = b""
    if is_helper:
        with Untraced():
            signature = history.signature_text(state.get("args") or ())
        helper = units.helper_name(state.func_ir.func_id.func, signature)
    text = None if state.typemap is None else " ".join(words)
    return Rewrite.of(cls, (text, foreign, len(state.func_ir.blocks), helper), current_flags())


def _start(cls: type, state: Any) -> object:
    """Return the rewrite's instance for Numba, or something that goes on where _offer() stopped."""
    if (trace := thread.trace) is None:
        return cls(state)
    tables = {type(state.typemap), type(state.calltypes)}
    is_usual = tables in ({utils.UniqueDict}, {type(None)}) and type(state) is compiler.StateDict
    if not is_usual or state.typingctx is not cpu_target.typing_context:
        note(Refusal(f"the rewrite {cls.__name__} runs outside Numba's usual pipeline"))
        return cls(state)
    question = _question_for(cls, state, is_helper=trace.scope is None)
    if trace.scope is None:
        if (earlier := _for_helpers.get(question)) is not None:
            question.waiting[:1] = [earlier]
        _for_helpers[question] = None
    given = _given(state, [*state.func_ir.blocks.values()])
    if (begun := ask(trace, question, lambda: _offer(cls, given, None)).result()) is None:
        return rewrites.Rewrite()
    rewrite, matches, held = begun
    vars(rewrite).update({name: given[at] for name, at in held.items()})

    def match(*arguments: object) -> object:
        return matches.pop(0) if matches else rewrite.match(*arguments)

    return SimpleNamespace(match=match, apply=lambda: rewrite.apply())


def apply_rewrites(original: Any, self: Any, kind: str, state: Any) -> None:
    """Wrap RewriteRegistry.apply, which makes an instance of each class in its table."""

    def maker_for(cls: type) -> object:
        return functools.update_wrapper(lambda state: _start(cls, state), cls, updated=())

    makers = [cls if is_own_class(cls) else maker_for(cls) for cls in self.rewrites[kind]]
    if makers != self.rewrites[kind]:
        self = SimpleNamespace(_kinds=self._kinds, rewrites={kind: makers})
    original(self, kind, state)
