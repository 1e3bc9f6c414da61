"""Asks a foreign rewrite whether it would change a function.

A check has no function to show. So a rewrite can be asked again only if it declines after it has
seen no more than the variables' types. Any other use of the function means a compile.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import compiler, ir, rewrites, types, utils
from numba.core.registry import cpu_target

from .ownership import is_own_class
from .questions import Answer, Question, ask, current_flags
from .trace import Refusal, note, thread

if TYPE_CHECKING:
    from .fingerprint import Fingerprint

# Python calls these without reading an attribute of the object.
_OPERATORS = (
    *("__setattr__", "__delattr__", "__getitem__", "__setitem__", "__delitem__", "__contains__"),
    *("__iter__", "__reversed__", "__len__", "__eq__", "__ne__", "__hash__", "__or__", "__ror__"),
    *("__ior__", "__repr__", "__str__", "__call__"),
)
_UNWATCHED = {
    compiler.StateDict: ("typingctx", "typemap"),
    utils.UniqueDict: ("values",),
}
_NAMES = {id(kind): name for name, kind in vars(types).items() if isinstance(kind, types.Type)}
_FOREIGN = "*"


class _Unknown(BaseException):
    """A check's rewrite has used something that only a compile has."""


class _Watch:
    """Notices the first use of some objects, and from then on leaves them as they were."""

    of_object: dict[int, _Watch] = {}  # noqa: RUF012 - All watches share it.

    def __init__(self, objects: Iterable[object], *, is_check: bool) -> None:
        self.was_used, self._is_check = False, is_check
        self._classes: list[tuple[object, type]]
        self._classes = [(one, type(one)) for one in objects if one is not None]

    def __enter__(self) -> None:
        for one, cls in self._classes:
            _Watch.of_object[id(one)] = self
            if cls is not _TypeOfClass:
                object.__setattr__(one, "__class__", _watched_class(cls))

    def __exit__(self, *_: object) -> None:
        for one, cls in self._classes:
            del _Watch.of_object[id(one)]
            object.__setattr__(one, "__class__", cls)
        self._classes = []

    def note_use(self) -> None:
        self.was_used = True
        if self._is_check:
            raise _Unknown
        self.__exit__()


@functools.cache
def _watched_class(cls: type) -> type:
    def read(self: object, name: str) -> object:
        if name == "__class__":
            return cls
        if name not in _UNWATCHED.get(cls, ()):
            _Watch.of_object[id(self)].note_use()
        elif cls is compiler.StateDict:
            return dict.get(self, name)  # type: ignore[call-overload]
        return object.__getattribute__(self, name)

    def watched(name: str) -> Callable[..., object]:
        def call(self: object, *arguments: object) -> object:
            _Watch.of_object[id(self)].note_use()
            return getattr(cls, name)(self, *arguments)

        return call

    found = (name for name in _OPERATORS if any(vars(base).get(name) for base in cls.__mro__))
    members = {name: watched(name) for name in found}
    return type(cls.__name__, (cls,), members | {"__getattribute__": read, "__slots__": ()})


class _TypeOfClass:
    """Stands in a check for one of Numba's types, of which only the class is known."""

    def __init__(self, cls: type) -> None:
        object.__setattr__(self, "cls", cls)

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "cls") if name == "__class__" else _use(self)


def _use(kind: object, *_: object, **__: object) -> None:
    _Watch.of_object[id(kind)].note_use()


for _name in _OPERATORS:
    setattr(_TypeOfClass, _name, _use)


class _Outcome(NamedTuple):
    """Holds a rewrite that has used the function, with what its match() has returned so far."""

    rewrite: Any
    matches: list[object]


class Rewrite(Question, kind="rewrite"):
    """The callback is the class. The arguments are the types, and the number of blocks."""

    @property
    def name(self) -> str:
        return f"the rewrite {self.callback.__name__}"

    def run(self) -> object:
        words, foreign, count = self.arguments
        state = compiler.StateDict(typingctx=cpu_target.typing_context)
        state.func_ir, state.typemap, state.calltypes = object.__new__(ir.FunctionIR), None, None
        known: dict[str, Any] = {}
        if words is not None:
            names, others = words.split(), iter(foreign)
            known = {word: _type_for(word) for word in {*names} - {_FOREIGN}}
            kinds = (next(others) if word == _FOREIGN else known[word] for word in names)
            state.typemap, state.calltypes = utils.UniqueDict(enumerate(kinds)), utils.UniqueDict()
        blocks = [object.__new__(ir.Block) for _ in range(count)]
        stand_ins = [kind for kind in known.values() if type(kind) is _TypeOfClass]
        try:
            return _offer(self.callback, state, blocks, stand_ins)
        except _Unknown:
            return _Outcome(None, [])

    def describe(self, walk: Fingerprint, value: Any) -> None:
        walk.problem(f"{self.name} looks at the function")

    def can_use(self, answer: Answer) -> bool:
        return answer.error is None and answer.value is None and super().can_use(answer)


def _offer(cls: type, state: Any, blocks: list[Any], stand_ins: list[Any] | None) -> object:
    """Start the rewrite as Numba does. Return None if it declines each block without a look."""
    function, typemap, calltypes = state.func_ir, state.typemap, state.calltypes
    given = (state, function, typemap, calltypes, *blocks, *(stand_ins or ()))
    watch = _Watch(given, is_check=stand_ins is not None)
    matches: list[object] = []
    with watch:
        rewrite = cls(state)
        for block in reversed(blocks):
            if watch.was_used:
                break
            matches.append(rewrite.match(function, block, typemap, calltypes))
            watch.was_used |= bool(matches[-1])
    return _Outcome(rewrite, matches) if watch.was_used else None


@functools.cache
def _class_word(cls: Any) -> str:
    return f"{cls.__module__}:{cls.__name__}" if is_own_class(cls) else _FOREIGN


@functools.cache
def _type_for(word: str) -> object:
    module, _, name = word.rpartition(":")
    return (
        _TypeOfClass(vars(importlib.import_module(module))[name]) if module else vars(types)[name]
    )


def _start(cls: type, state: Any) -> object:
    """Return the rewrite's instance for Numba, or something that goes on where _offer() stopped."""
    trace, typemap, blocks = thread.trace, state.typemap, list(state.func_ir.blocks.values())
    if trace is None:
        return cls(state)
    tables = {type(typemap), type(state.calltypes)}
    is_usual = tables in ({utils.UniqueDict}, {type(None)}) and type(state) is compiler.StateDict
    if not is_usual or state.typingctx is not cpu_target.typing_context:
        note(Refusal(f"the rewrite {cls.__name__} runs in another pipeline"))
        return cls(state)
    kinds = [*(typemap or {}).values()]
    words = [_NAMES.get(id(kind)) or _class_word(kind.__class__) for kind in kinds]
    foreign = tuple(kind for kind, word in zip(kinds, words, strict=True) if word == _FOREIGN)
    asked = (None if typemap is None else " ".join(words), foreign, len(blocks))
    question = Rewrite.of(cls, asked, current_flags())
    outcome = ask(trace, question, lambda: _offer(cls, state, blocks, None)).result()
    if outcome is None:
        return rewrites.Rewrite()
    rewrite, matches = outcome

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
