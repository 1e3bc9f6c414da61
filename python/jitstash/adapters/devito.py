"""Shares the libraries of Devito's operators.

Only the building and loading move to a directory of ours. Devito's own still gets each operator's
source, for those who read it or edit it for the JIT backdoor.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._attach import after_import, encode, guarded
from .builds import commands, place
from .builds.lookup import write_whole
from .common import patching

_directory: contextvars.ContextVar[str | None] = contextvars.ContextVar("directory", default=None)


def attach() -> None:
    after_import("devito.arch.compiler", _patch)


def _patch() -> None:
    compiler = sys.modules["devito.arch.compiler"].Compiler
    patching.expect(compiler, "jit_compile", "self soname code")
    patching.expect(compiler, "build_extension", "self ext_file source_files ...")
    patching.replace(
        patching.around(compiler, "jit_compile", _jit_compile),
        patching.around(compiler, "load", _in_our_directory),
        patching.around(compiler, "save", _in_our_directory),
        patching.around(compiler, "save_header", _save_header),
        patching.around(compiler, "get_jit_dir", _get_directory),
        patching.around(compiler, "get_codepy_dir", _get_directory),
        patching.around(compiler, "build_extension", _build_extension),
        patching.around(compiler, "get_dependencies", _get_dependencies),
    )


def _in_our_directory(stock: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    ours = None
    with guarded("devito"):
        if not sys.modules["devito.parameters"].configuration["jit-backdoor"]:
            ours = place.directory_for("devito")
    token = _directory.set(ours)
    try:
        return stock(*arguments, **named)
    finally:
        _directory.reset(token)


def _save_header(stock: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    _in_our_directory(stock, *arguments, **named)
    return stock(*arguments, **named)


def _get_directory(stock: Callable[..., Path], self: Any) -> Path:
    return Path(ours) if (ours := _directory.get()) else stock(self)


def _jit_compile(stock: Callable[..., Any], self: Any, soname: str, code: str) -> Any:
    recompiled, source = _in_our_directory(stock, self, soname, code)
    if place.holding(source):
        with contextlib.suppress(OSError):
            visible = str(self.get_jit_dir() / os.path.basename(source))
            if not os.path.exists(visible):
                write_whole(visible, encode(code))
            source = visible
    return recompiled, source


def _build_extension(
    stock: Callable[..., None], self: Any, ext_file: str, source_files: list[str], **named: Any
) -> None:
    def build() -> None:
        stock(self, ext_file, source_files, **named)

    def command() -> list[list[str]]:
        return [[*self._cmdline(source_files), "-o", ext_file]]

    if ours := place.holding(ext_file):
        commands.run(ours, "operator", command, build)
    else:
        build()


def _get_dependencies(stock: Callable[..., Any], self: Any, source_files: list[str]) -> Any:
    """CodePy runs the compiler for these, to check a cache that here ends with the process."""
    return set() if _directory.get() else stock(self, source_files)
