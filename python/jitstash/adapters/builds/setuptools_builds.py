"""Shares the extensions that setuptools or distutils builds into a directory of ours."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..._attach import after_import
from ..common import patching
from . import commands, place
from .lookup import without_hashes, write_whole

_MODULES = ("distutils.command.build_ext", "setuptools._distutils.command.build_ext")
# This tells whether a generated source holds data, by its path or by its module's name without
# hashes. One that is not listed may.
holds_data: dict[str, bool] = {}
# These rewrite the sources of such a module, where its generator has an arbitrary order.
sorters: dict[str, Callable[[bytes], bytes]] = {}


@functools.cache
def share() -> None:
    for name in _MODULES:
        after_import(name, functools.partial(_patch, name))


def commands_of(compiler: Any, build: Callable[[], object]) -> list[list[str]]:
    """Return the commands that `build` would have the compiler run."""
    found: list[list[str]] = []

    def record(command: list[str], **_: object) -> None:
        found.append([*command])

    with _attributes(compiler, spawn=record, call=record, force=True):
        build()
    return found


@contextlib.contextmanager
def _attributes(owner: Any, **values: object) -> Iterator[None]:
    before = {name: value for name, value in vars(owner).items() if name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        for name in values:
            del vars(owner)[name]
        vars(owner).update(before)


def _patch(module: str) -> None:
    command = sys.modules[module].build_ext
    patching.expect(command, "build_extension", "self ext")
    patching.replace(patching.around(command, "build_extension", _build_extension))


def _build_extension(stock: Callable[..., None], self: Any, ext: Any) -> None:
    ours = place.holding(self.get_ext_fullpath(ext.name))
    build = functools.partial(stock, self, ext)
    if ours is None or self.parallel or not (found := commands_of(self.compiler, build)):
        return build()
    if sorter := sorters.get(without_hashes(ext.name)):
        with ours.store.guard:
            for source in filter(ours.holds, map(os.path.abspath, ext.sources)):
                write_whole(source, sorter(Path(source).read_bytes()))
    listed = holds_data.get(without_hashes(ext.name), True)
    commands.run(ours, ext.name, lambda: found, build, is_data=lambda c: holds_data.get(c, listed))
    return None
