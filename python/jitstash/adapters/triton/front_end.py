"""Runs Triton's front end before the lookup, so that the key is the IR that it produces."""

from __future__ import annotations

import re
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import compiler

from ..common.privacy import BYTES_PER_NUMBER, SMALL_TABLES
from ..common.store import key_of

# As in Triton's own key, lines count and file names do not. Inductor's files lie on the node.
_FILE_NAME = re.compile(r'(?<=loc\(")[^"\n]*(?=":\d+:\d+)')
_CONSTANT = re.compile(r"arith\.constant (\S+)")
# A helper's name spells out its constant arguments, and a function among them by its address.
_NAME = re.compile(r'@(?:"[^"\n]*"|[\w$.]+)')
_ADDRESS = re.compile(r"(?<=at[ _])0x[0-9a-f]+")


class Translation:
    """Holds a kernel's IR, which takes the place of the source in Triton's key."""

    def __init__(self, source: Any, backend: Any, options: Any) -> None:
        source.hash()  # Triton notes there which globals may not change from now on.
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        helpers = backend.get_codegen_implementation(options), backend.get_module_map()
        try:
            self._module = source.make_ir(backend.target, options, *helpers, context)
        except Exception as error:
            compiler.filter_traceback(error)
            raise
        self._source, self._context = source, context
        self.text = _without_addresses(_FILE_NAME.sub("", str(self._module)))
        self.was_compiled = False

    def hash(self) -> str:
        return key_of(self.text, self._source.ext, str(self._source.language)).decode()

    def holds_data(self) -> bool:
        constants = BYTES_PER_NUMBER * len(set(_CONSTANT.findall(self.text)))
        return max(constants, *map(len, _NAME.findall(self.text))) > SMALL_TABLES

    def hand_over(self) -> Any:
        """Give the back end this IR. The kernel's Python may give another if it runs again."""
        self.was_compiled = True
        return self._module


def _without_addresses(text: str) -> str:
    numbers: dict[str, int] = {}

    def number(address: re.Match[str]) -> str:
        return str(numbers.setdefault(address[0], len(numbers)))

    return _NAME.sub(lambda name: _ADDRESS.sub(number, name[0]), text)
