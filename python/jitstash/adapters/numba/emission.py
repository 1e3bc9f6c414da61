"""The foreign callbacks that emit LLVM: lowerings, casts, boxing and an intrinsic's generator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .trace import Refusal, note


class Emitter:
    """Stands for a foreign callback that takes a builder."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        note(Refusal(f"{getattr(self, '__name__', 'a lowering')} runs while it compiles"))
        return self.function(*arguments, **keywords)
