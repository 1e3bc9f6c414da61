"""Defines questions to foreign callbacks, and keeps their answers in this process.

Python that runs during a compile can read anything, so a key holds what it answered, and a load
asks again. A callback may have effects, so an answer that a check obtained waits for the compile.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from llvmlite import ir
from numba.core import targetconfig
from numba.core.typing.templates import Signature

from . import bytecode, parts
from .surroundings import WERE_READ
from .trace import Scope, Trace, Untraced

if TYPE_CHECKING:
    from .fingerprint import Fingerprint
    from .snapshots import Snapshot

_questions: weakref.WeakValueDictionary[object, Question] = weakref.WeakValueDictionary()
_remembered: set[Question] = set()  # Numba would keep the answers to these for good.
_with_waiting: set[Question] = set()
_known_flags: list[tuple[dict[str, object], Any]] = []
_latest_flags: tuple[Any, Any] = (None, None)


def known_flags(flags: Any) -> Any:
    """Return the one object that stands for all flags that equal these."""
    global _latest_flags
    if flags is None:
        return None
    if flags is not _latest_flags[0]:
        values = flags.values()  # Flags compare by these, and work them out each time.
        known = next((one for found, one in _known_flags if found == values), None)
        if known is None:
            _known_flags.append((values, known := flags.copy()))
        _latest_flags = (flags, known)
    return _latest_flags[1]


def current_flags() -> Any:
    return known_flags(targetconfig.ConfigStack.top_or_none())


def identity(value: Any) -> object:
    """Return a key for the value that runs no foreign code. Numba makes equal types one object."""
    kind = type(value)
    if kind is tuple or kind is list:
        return tuple(map(identity, value))
    if kind is dict:
        return kind, identity(list(value.items()))
    if kind is Signature:
        return kind, identity((value.return_type, value.args, value.recvr))
    if kind is slice:
        return kind, identity((value.start, value.stop, value.step))
    if isinstance(value, (ir.Type, ir.Constant)):
        return kind, str(value)
    return bytecode.scalar_text(value) or id(value)


class Question:
    """Describes one call of a callback. Equal questions are one object; each kind is a subclass."""

    kinds: ClassVar[dict[str, type[Question]]] = {}
    kind: ClassVar[str]
    is_shared: ClassVar[bool] = False  # It belongs to no scope, and must always have one answer.
    depends_on_flags: ClassVar[bool] = True

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind = kind
        Question.kinds[kind] = cls

    def __init__(self, callback: Any, arguments: tuple[Any, ...], flags: Any) -> None:
        self.callback, self.arguments, self.flags = callback, arguments, flags
        self.contents: set[bytes] = set()  # This has a digest of each answer so far.
        self.waiting: list[Answer] = []  # Checks obtained these, and no compile has used them.
        self.latest_shared: Step | None = None

    @classmethod
    def of(cls, callback: object, arguments: tuple[Any, ...], flags: Any) -> Question:
        key = (cls, id(callback), identity(arguments), cls.depends_on_flags and id(flags))
        if (question := _questions.get(key)) is None:
            question = _questions[key] = cls(callback, arguments, flags)
        return question

    @functools.cached_property
    def scope(self) -> Scope:
        """This holds an answer that Numba remembers, and those of the compile that follows it."""
        return Scope(self)

    @property
    def name(self) -> str:
        return str(getattr(self.callback, "__name__", type(self.callback).__name__))

    def run(self) -> object:
        """Call the callback as a compile would."""
        raise NotImplementedError

    def describe(self, walk: Fingerprint, value: Any) -> None:
        walk.captured(value, is_global=True)

    def parts_of(self, value: Any) -> tuple[parts.Part, ...]:
        return () if value is None else (parts.Part(lambda walk: self.describe(walk, value)),)

    def is_remembered(self, answer: Answer) -> bool:
        """Return whether Numba asks no more, once it has this answer."""
        return False

    def can_use(self, answer: Answer) -> bool:
        """Return whether a compile can take this answer from a check."""
        return WERE_READ not in answer.inner.events

    def is_read_again(self) -> bool:
        """Return whether Numba reads the remembered answer's globals at each use."""
        return False

    def note_loaded(self, answer: Answer) -> None:
        """Take note that code which was compiled with this answer has been loaded."""

    def obtain(self, run: Callable[[], object]) -> Answer:
        value = error = None
        with Trace(in_callback=True) as inner:
            try:
                value = run()
            except Exception as raised:
                error = raised
        with Untraced():
            return Answer(self, value, error, inner)

    def obtain_for_check(self, number: int) -> Answer:
        """Return the answer to the check's `number`th asking, from 0."""
        if number < len(self.waiting):
            return self.waiting[number]
        if self.flags is None:
            answer = self.obtain(self.run)
        else:
            with targetconfig.ConfigStack().enter(self.flags.copy()):
                answer = self.obtain(self.run)
        if self.can_use(answer):
            self.waiting.append(answer)
            _with_waiting.add(self)
        return answer


class Answer:
    __slots__ = ("content", "error", "inner", "parts", "snapshot", "value")

    def __init__(self, question: Question, value: Any, error: Exception | None, inner: Trace):
        self.value, self.error = value, error
        self.snapshot: Snapshot | None = None  # Numba must compile the answer with these values.
        self.inner = inner  # The callback's own calls into Numba happen again when it is asked.
        self.parts: tuple[parts.Part, ...]
        if WERE_READ in inner.events:
            self.parts = (parts.Part(lambda walk: walk.problem(WERE_READ)),)
        elif error is None:
            self.parts = question.parts_of(value)
        else:  # Numba acts on the class of an error, and only shows its text.
            wanted = sorted(getattr(error, "requested_args", ()))
            classes = [cls.__qualname__ for cls in type(error).__mro__]
            self.parts = (parts.Part(lambda walk: walk.values("error", classes, wanted)),)
        self.content = b"".join(part.content for part in self.parts)
        if WERE_READ not in inner.events:
            question.contents.add(self.content)

    def again(self, question: Question) -> Answer:
        """Return the answer with a new description, since the values that it names may change."""
        with Untraced():
            return Answer(question, self.value, self.error, self.inner)

    def result(self) -> Any:
        if self.error is None:
            return self.value
        try:
            raise self.error
        finally:
            self.error = Exception()  # A traceback would keep the program's frames for good.

    def has_objects_of(self, other: Answer) -> bool:
        mine, others = ([id(one) for p in a.parts for one in p.subjects] for a in (self, other))
        return self.content == other.content and mine == others


class Step:
    """Holds a question and its answer. It is unused if only a loaded entry has done that work."""

    __slots__ = ("answer", "is_used", "number", "question", "scope")

    def __init__(self, question: Question, scope: Scope | None, number: int, answer: Answer):
        self.question, self.scope, self.number, self.answer = question, scope, number, answer
        self.is_used = True

    def enter(self) -> Step:
        """Make this the process's answer in its scope."""
        question, scope = self.question, self.scope
        if scope is None:
            latest = question.latest_shared
            if latest is None or not latest.answer.has_objects_of(self.answer):
                latest = question.latest_shared = self
            return latest
        earlier = scope.steps.get((question, self.number))
        scope.is_unstable |= earlier is not None and earlier.answer.content != self.answer.content
        scope.steps[question, self.number] = self
        if scope.owner() is question:
            _remembered.add(question)
        return self

    def read_again(self) -> None:
        if self.scope is not None and self.question.is_read_again():
            self.scope.is_unstable |= (
                self.answer.again(self.question).content != self.answer.content
            )


def ask(trace: Trace, question: Question, run: Callable[[], object]) -> Answer:
    """Return the answer for a compile, and note it in the trace."""
    scope = None if question.is_shared else trace.scope
    number = 0 if scope is None else trace.asked.get(question, 0)
    answer = _take_waiting(question, scope, number) or question.obtain(run)
    if question.is_remembered(answer):
        scope, number = question.scope, 0
    else:
        trace.asked[question] = number + 1
    trace.events.append(Step(question, scope, number, answer).enter())
    return answer


def _take_waiting(question: Question, scope: Scope | None, number: int) -> Answer | None:
    if question.waiting:
        return question.waiting.pop(0).again(question)
    for place, at in ((vars(question).get("scope"), 0), (scope, number)):
        if place is not None and (step := place.steps.get((question, at))) and not step.is_used:
            step.is_used = True
            answer: Answer = step.answer
            return answer
    return None


def forget_waiting() -> None:
    """Drop the answers that the outermost compile did not use. A later one must ask again."""
    for question in _with_waiting:
        question.waiting.clear()
    _with_waiting.clear()
