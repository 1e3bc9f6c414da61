"""Asks the foreign callbacks that emit LLVM: lowerings, casts, boxing and intrinsics' generators.

The answer is the code. A compile takes it from its own builder, and a check from a scratch one.
"""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import callconv, pythonapi
from numba.core.registry import cpu_target

from . import parts, surroundings, units
from .addresses import regions
from .errors import Uncacheable, reason_for
from .listing import Additions, Listing, data_bytes
from .questions import Answer, Question, ask, current_flags
from .splice import Splice
from .trace import Refusal, Untraced, note, thread

if TYPE_CHECKING:
    from .fingerprint import Fingerprint

_INPUT = "an LLVM value"
_LARGE_NUMBER = re.compile(r"(inttoptr \(?)?i64 (\d{7,})")
_emitters: dict[tuple[int, bool], Emitter] = {}


class Emitter:
    """Stands for a foreign callback that takes a builder, by itself or within a boxing context."""

    def __init__(self, function: Callable[..., Any], *, boxes: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.boxes = function, boxes

    @classmethod
    def of(cls, function: Any, *, boxes: bool = False) -> Emitter:
        if isinstance(function, Emitter):
            return function
        return _emitters.setdefault((id(function), boxes), cls(function, boxes=boxes))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        trace = thread.trace
        call = functools.partial(self.function, *arguments, **keywords)
        if trace is None:
            return call()
        if self.boxes:
            *rest, boxing = arguments
            context, builder = boxing.context, boxing.builder
            call = functools.partial(self.function, *rest, _with_constants(boxing))
            rest += [type(boxing), getattr(boxing, "is_error", None)]
        else:
            context, builder, *rest = arguments
        if trace.in_callback and builder is thread.builder:
            return call()  # The code is part of another callback's answer.
        if reason := self._why_not_askable(context, builder, keywords):
            note(Refusal(f"{getattr(self, '__name__', 'a lowering')} {reason}"))
            return call()
        inputs: list[Any] = []
        asked = (_settings_of(context), _frame_of(builder), _without_values(rest, inputs))
        question = Emit.of(self, asked, current_flags())
        answer = ask(trace, question, lambda: Emission(context, builder, inputs, call))
        if answer.error is not None:
            note(Refusal(f"{question.name} raised {type(answer.error).__name__}"))
        emission: Emission = answer.result()
        return emission.use(context, builder, inputs)

    def _why_not_askable(self, context: Any, builder: Any, keywords: dict[str, Any]) -> str | None:
        if context.typing_context is not cpu_target.typing_context or context.aot_mode:
            return "emits code for another target"
        if builder is None or not context._codelib_stack:
            return "is called outside a function"
        if context.enable_debuginfo or keywords:
            return "emits code that knows its place in the source"
        return "brings libraries of its own" if getattr(self.function, "libs", ()) else None


class Emit(Question, kind="emit"):
    """The arguments are the context's settings, the function's form, and the callback's own."""

    def run(self) -> object:
        (fastmath, error_model, *switches), (types, is_in_try), rest = self.arguments
        context = cpu_target.target_context.subtarget(
            fastmath=fastmath and type(self.flags.fastmath)(set(fastmath)),
            error_model=error_model and getattr(callconv, error_model)(_call_convention()),
            **dict(zip(_SWITCHES, switches, strict=True)),
        )
        context.auto_parallel = self.flags.auto_parallel
        vars(context).pop("nrt", None)
        input_types: dict[int, Any] = {}
        _with_values(rest, lambda kind, number: input_types.setdefault(number, kind))
        form = ir.FunctionType(types[0], [*types[1:], *input_types.values()])
        function = ir.Function(context.create_module("scratch"), form, "jitstash.scratch")
        builder = ir.IRBuilder(function.append_basic_block("entry"))
        builder.position_at_end(builder.branch(function.append_basic_block("start")).operands[0])
        if is_in_try:
            builder._in_try_block = {"target": function.append_basic_block("except")}
        inputs = list(function.args[len(types) - 1 :])
        given = _with_values(rest, lambda _, number: inputs[number])

        def call() -> object:
            if not self.callback.boxes:
                return self.callback.function(context, builder, *given)
            *arguments, boxing, is_error = given
            fields = (context, builder, context.get_python_api(builder), None, is_error)
            return self.callback.function(
                *arguments, _with_constants(boxing(*fields[: len(boxing._fields)]))
            )

        with context.push_code_library(context.codegen().create_library("scratch")):
            return Emission(context, builder, inputs, call, is_scratch=True)

    def describe(self, walk: Fingerprint, value: Emission) -> None:
        if value.problem:
            walk.problem(f"{self.name} {value.problem}")
        walk.word(value.digest)
        walk.data[value.digest] = value.data_bytes
        walk.captured(value.pickled, is_global=True)
        walk.values(*value.functions)

    def parts_of(self, value: Emission) -> tuple[parts.Part, ...]:
        linked = [part for unit in value.units for part in unit.parts()]
        return (*super().parts_of(value), *linked)

    def can_use(self, answer: Answer) -> bool:
        return answer.error is None and not answer.value.problem and super().can_use(answer)


class _Constants:
    """Stands for the environment of a function, in which Numba keeps the dtypes that it boxes with.

    A constant's number there depends on the rest of the function, so a pickle takes its place.
    """

    def __init__(self, boxing: Any) -> None:
        self._pyapi, self._manager = boxing.pyapi, boxing.env_manager

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def add_const(self, value: object) -> object:
        return value if isinstance(value, np.dtype) else self._manager.add_const(value)

    def read_const(self, index: object) -> Any:
        if not isinstance(index, np.dtype):
            return self._manager.read_const(index)
        value = self._pyapi.unserialize(self._pyapi.serialize_object(index))
        self._pyapi.decref(value)  # Numba keeps what it has unpickled, and the caller borrows it.
        return value


def _with_constants(boxing: Any) -> Any:
    if not hasattr(boxing, "env_manager"):
        return boxing
    return boxing._replace(env_manager=_Constants(boxing))


class Emission:
    """Calls a callback, and holds the code that it emitted."""

    def __init__(
        self,
        context: Any,
        builder: Any,
        inputs: list[Any],
        call: Callable[[], Any],
        *,
        is_scratch: bool = False,
    ) -> None:
        self.problem: str | None = None
        self.digest, self.data_bytes = "", 0
        self.pickled: list[object] = []
        self.functions: list[object] = []
        self.units: list[units.Unit] = []
        library, outside = context.active_code_library, _outside(context, builder, inputs)
        linked, modules = len(library._linking_libraries), _symbols_in(library)
        additions = Additions(builder)
        outer, thread.builder = thread.builder, builder
        try:
            with surroundings.watching(inputs):
                self._result = call()
        finally:
            thread.builder = outer
        self._libraries = list(dict.fromkeys(library._linking_libraries[linked:]))
        self._scratch = (additions, outside) if is_scratch else None
        try:
            with Untraced():
                if modules != _symbols_in(library):
                    raise Uncacheable("adds a module of its own")
                self._describe(additions, outside)
        except Exception as error:
            self.problem = reason_for(error)

    def _describe(self, additions: Additions, outside: list[Any]) -> None:
        additions.collect()
        found = [units.of(library) for library in self._libraries]
        self.units = [unit for unit in found if unit is not None]
        if len(self.units) < len(found):
            raise Uncacheable("links a library of its own")
        listing = Listing(additions, outside, [unit.symbol for unit in self.units])
        text = listing.text(_values_in(self._result))
        _check_numbers(text)
        self.digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        self.data_bytes, self.pickled = data_bytes(text), listing.pickled
        self.functions = listing.functions

    def use(self, context: Any, builder: Any, inputs: list[Any]) -> Any:
        """Return the callback's result in the compiled function. It can be called once."""
        result, scratch = self._result, self._scratch
        self._result = self._scratch = None
        if scratch is None:
            for unit in self.units:
                unit.use()
            return result
        additions, outside = scratch
        context.add_linking_libs(self._libraries)
        pairs = zip(outside, _outside(context, builder, inputs), strict=True)
        moved = map(Splice(additions, list(pairs), builder).value, _values_in(result))
        is_native = isinstance(result, pythonapi.NativeValue)
        return pythonapi.NativeValue(*moved) if is_native else next(moved)


_SWITCHES = ("enable_nrt", "_boundscheck")


def _call_convention() -> object:
    return cpu_target.target_context.call_conv


def _settings_of(context: Any) -> tuple[object, ...]:
    fastmath = context.fastmath and tuple(sorted(context.fastmath.flags))
    error_model = context.error_model and type(context.error_model).__name__
    return fastmath, error_model, *(getattr(context, name) for name in _SWITCHES)


def _frame_of(builder: Any) -> tuple[object, ...]:
    """Return what the call convention needs in order to raise an exception from the function."""
    form = builder.function.function_type
    return (form.return_type, *form.args[:2]), bool(getattr(builder, "_in_try_block", None))


def _outside(context: Any, builder: Any, inputs: list[Any]) -> list[Any]:
    """Return the values of the function that a callback's code may refer to."""
    handler = getattr(builder, "_in_try_block", None)
    fixed = [*builder.function.args[:2], context.call_conv._get_try_state(builder)]
    return [*inputs, *fixed, *([handler["target"]] if handler else [])]


def _symbols_in(library: Any) -> int:
    module = library._final_module
    return len([*module.functions, *module.global_variables])


def _without_values(given: Any, inputs: list[Any]) -> Any:
    """Return the arguments with a mark for each value of the function, which goes to `inputs`."""
    if type(given) in (tuple, list):
        return type(given)(_without_values(item, inputs) for item in given)
    if not isinstance(given, ir.Value):
        return given
    if isinstance(given, ir.Constant) and '"' not in given.get_reference():
        return given
    if all(given is not known for known in inputs):
        inputs.append(given)
    return _INPUT, given.type, next(at for at, known in enumerate(inputs) if known is given)


def _with_values(given: Any, value_for: Callable[[Any, int], object]) -> Any:
    if type(given) not in (tuple, list):
        return given
    if len(given) == 3 and isinstance(given[1], ir.Type) and given[0] == _INPUT:
        return value_for(*given[1:])
    return type(given)(_with_values(item, value_for) for item in given)


def _values_in(result: Any) -> list[Any]:
    if isinstance(result, pythonapi.NativeValue) and result.cleanup is None:
        return [result.value, result.is_error]
    if result is None or isinstance(result, ir.Value):
        return [result]
    raise Uncacheable("returns more than a value")


def _check_numbers(text: str) -> None:
    """Refuse code with an address as a plain number, which no other process would ask for."""
    found = _LARGE_NUMBER.findall(text)
    numbers = {int(number) for is_pointer, number in found if is_pointer or int(number) >> 32}
    if numbers and any(number in one.addresses for one in regions() for number in numbers):
        raise Uncacheable("holds an address as a number")
