"""Finds what decides the behaviour of a program that stands in front of a compiler's driver."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import scripts
from .inputs import all_on_path
from .lookup import Unknown

if TYPE_CHECKING:
    from .probe import Probe

_PASSES_ON = ("ccache", "sccache")
_OF_OPEN_MPI = [
    f"OMPI_{name}" for name in ("CC", "CXX", "CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS", "LIBS")
]
_VARIABLE = re.compile(r"\$\{?#?([A-Za-z_]\w*)")
_NOT_OF_THE_BUILD = {"PATH", "PWD", "TMPDIR"}  # The programs on PATH count one by one.
_SHELL = re.compile(r"#!.*\b(ba|da|k|z)?sh\b")


def add(probe: Probe, command: Sequence[str], drivers: Sequence[str]) -> None:
    """Add the command's program, the `drivers` that it has led to, and all between them."""
    real = {path for driver in drivers for path in all_on_path(driver, probe.directory)[:1]}
    probe.programs.update((command[0], *drivers))
    [program] = all_on_path(command[0], probe.directory)[:1]
    if program not in real or _is_script(program):
        probe.programs.update(map(os.path.basename, (command[0], *drivers)))
        _add_wrapper(probe, program, real, set())


def _is_script(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) != b"\x7fELF"


def _add_wrapper(probe: Probe, path: str, drivers: set[str], seen: set[str]) -> None:
    seen.add(path)
    probe.binaries.add(path)
    name = os.path.basename(path)
    if name == "opal_wrapper":
        probe.variables.update((*_OF_OPEN_MPI, "OPAL_PREFIX"))
        for data in glob.glob(glob.escape(os.path.dirname(path)) + "/../share/openmpi/*-data.txt"):
            probe.files.add(data)
            probe.note_if_native(Path(data).read_text(errors="replace"))
    elif _is_script(path):
        text = Path(path).read_text(errors="replace")
        if not _SHELL.match(text):
            raise Unknown(f"the compiler {name} is a script that cannot be followed")
        _add_script(probe, name, text, drivers, seen)
    elif name not in _PASSES_ON:
        raise Unknown(f"{name} takes part in the build, and cannot be followed")


def _add_script(probe: Probe, name: str, text: str, drivers: set[str], seen: set[str]) -> None:
    text = re.sub(r"(?m)^\s*#.*", "", text)
    probe.variables.update(set(_VARIABLE.findall(text)) - _NOT_OF_THE_BUILD)
    probe.note_if_native(text)
    # MPICH's wrappers read a file only for a profile, which a variable or an option names.
    if "MPICH_" in text and "profConf" in text:
        if any(os.environ.get(f"MPI{language}_PROFILE") for language in ("CC", "CXX")):
            raise Unknown(f"{name} reads a profile")
        return
    reads = scripts.reads_of(name, text)
    probe.sought.update(("/", path) for path in reads.tested)
    probe.files.update(reads.files, reads.sourced)
    for path in reads.sourced:
        if path not in seen and os.path.isfile(path):
            seen.add(path)
            _add_script(probe, name, Path(path).read_text(errors="replace"), drivers, seen)
    for word in reads.programs:
        probe.programs.add(word)
        if not (paths := all_on_path(word, probe.directory)):
            raise Unknown(f"the compiler {name} runs {word}, which is not on PATH")
        if paths[0] not in seen and (paths[0] not in drivers or _is_script(paths[0])):
            _add_wrapper(probe, paths[0], drivers, seen)
