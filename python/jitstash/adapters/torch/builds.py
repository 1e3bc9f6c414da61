"""Shares the extensions of torch.utils.cpp_extension.load and load_inline."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..._attach import guarded, is_users_directory
from ..builds import commands, place
from ..builds.lookup import Unknown
from ..common import patching
from ..common.privacy import SMALL_TABLES, bytes_of_literals

_directories: dict[str, str] = {}  # In a fork too, PyTorch takes what it has built to be there.


def share_builds(extension: Any) -> None:
    patching.expect(extension, "_get_build_directory", "name verbose")
    patching.expect(extension, "_run_ninja_build", "build_directory ...")
    patching.replace(
        patching.around(extension, "_get_build_directory", _get_build_directory),
        patching.around(extension, "_run_ninja_build", _run_ninja_build),
    )


def _get_build_directory(stock: Callable[..., str], name: str, verbose: bool) -> str:
    with guarded("torch"):
        is_named = is_users_directory(os.environ.get("TORCH_EXTENSIONS_DIR"))
        # PyTorch gives programs the paths of what it has built.
        ours = not is_named and place.directory_for(
            "torch-extensions", torch.__version__, lasts=True
        )
        if ours:
            os.makedirs(_directories.setdefault(name, os.path.join(ours, name)), exist_ok=True)
            return _directories[name]
    return stock(name, verbose)


def _run_ninja_build(
    stock: Callable[..., None], build_directory: str, *more: Any, **named: Any
) -> None:
    def build() -> None:
        stock(build_directory, *more, **named)

    if (ours := place.holding(build_directory)) is None:
        return build()
    commands.run(
        ours,
        os.path.basename(build_directory),
        lambda: _commands_in(Path(build_directory, "build.ninja").read_text()),
        build,
        directory=build_directory,
        is_data=lambda path: bytes_of_literals(Path(path).read_bytes()) > SMALL_TABLES,
    )
    return None


def _commands_in(text: str) -> list[list[str]]:
    """Read as much of Ninja's language as PyTorch writes. Its last statement is the link."""
    variables = dict(re.findall(r"^(\w+) = (.*)", text, re.MULTILINE))
    rules = dict(re.findall(r"^rule (\w+)\n(?:  .*\n)*?  command = (.*)", text, re.MULTILINE))

    def expand(line: str, values: dict[str, str]) -> str:
        return re.sub(r"\$(?:([$ :])|(\w+))", lambda m: m[1] or values.get(m[2], ""), line)

    variables = {name: expand(value, {}) for name, value in variables.items()}
    found = []
    for output, rule, inputs in re.findall(r"^build (.*?): (\w+) (.*)", text, re.MULTILINE):
        paths = {
            name: shlex.join(expand(path, {}) for path in re.findall(r"(?:\$.|[^ $])+", listed))
            for name, listed in (("in", inputs), ("out", output))
        }
        command = expand(rules[rule], variables | paths)
        if re.search(r"[$`*?;|&<>~]", re.sub(r"'[^']*'|\\.", "", command)):
            raise Unknown("a flag is for a shell to expand")
        found.append(shlex.split(command))
    return found
