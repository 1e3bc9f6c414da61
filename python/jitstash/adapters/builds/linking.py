"""Finds the files that a linker's command line leads it to."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .lookup import Unknown

if TYPE_CHECKING:
    from .probe import Probe

# GNU ld searches these after the directories that it is given.
_DEFAULT_DIRECTORIES = [
    f"{prefix}/{name}"
    for name in (f"lib/{os.uname().machine}-linux-gnu", "lib64", "lib")
    for prefix in ("/usr/local", "", "/usr")
]
_LONGEST_SCRIPT = 2**16


def is_shared(path: str) -> bool:
    return bool(re.search(r"\.so(\.\d+)*$", path))


def add(probe: Probe, line: Sequence[str]) -> set[str]:
    """Add the libraries, and return the names under which the driver looks for the linker."""
    linker = _Linker(probe, line)
    for name in _values(line, "-l", "--library"):
        linker.add_library(name)
    for word in line[1:]:
        if re.search(r"^[^-].*\.(a|o|ld|lds|so[.\d]*)$", word):
            linker.add_file(word)
    names = {"ld", *(f"ld.{word[9:]}" for word in line if word.startswith("-fuse-ld="))}
    probe.programs.update(names)
    return names | {"real-ld", "collect-ld"}


def _values(line: Sequence[str], short: str, long: str) -> list[str]:
    values = []
    for word, following in zip(line, [*line[1:], ""], strict=True):
        if word in (short, long):
            values.append(following)
        elif word.startswith((short, f"{long}=")):
            values.append(word.removeprefix(short).removeprefix(f"{long}="))
    return values


class _Linker:
    def __init__(self, probe: Probe, line: Sequence[str]) -> None:
        self._probe = probe
        self._roots = ["", *(word[10:] for word in line if word.startswith("--sysroot="))]
        self._directories = _values(line, "-L", "--library-path")
        if any(directory.startswith(("=", "$SYSROOT")) for directory in self._directories):
            raise Unknown("a library directory is relative to the sysroot")
        self._directories += [self._roots[-1] + one for one in _DEFAULT_DIRECTORIES]
        self._may_be_static = any(re.fullmatch(r"-+(B?static|dn|non_shared)", one) for one in line)
        self._seen: set[str] = set()
        probe.directories.update(self._directories)

    def add_library(self, name: str) -> None:
        """Every file of the name counts, since the linker passes over one for another machine."""
        names = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        is_found = False
        for directory in self._directories:
            self._probe.sought.update((directory, one) for one in names)
            paths = [os.path.join(directory, one) for one in names]
            present = [path for path in paths if os.path.isfile(self._probe.path_of(path))]
            for path in present if self._may_be_static else present[:1]:
                self.add_file(path)
                is_found = True
        if not is_found:
            raise Unknown(f"the linker finds -l{name} in a place of its own")

    def add_file(self, path: str) -> None:
        full = self._probe.path_of(path)
        if path in self._seen or not os.path.isfile(full):
            return
        self._seen.add(path)
        (self._probe.binaries if is_shared(path) else self._probe.files).add(path)
        with open(full, "rb") as file:
            start = file.read(_LONGEST_SCRIPT)
        if start.startswith(b"!<thin>"):
            raise Unknown(f"{os.path.basename(path)} is a thin archive")
        if not start.startswith((b"\x7fELF", b"!<arch>", b"BC\xc0\xde")):
            self._add_script(os.path.dirname(path), os.fsdecode(start))

    def _add_script(self, directory: str, script: str) -> None:
        """A library such as libc.so is a script that names others."""
        script = re.sub(r"(?s)/\*.*?\*/|OUTPUT_FORMAT\s*\(.*?\)", "", script)
        if len(script) > _LONGEST_SCRIPT // 2 or "SEARCH_DIR" in script:
            raise Unknown("a linker script cannot be followed")
        for word in re.findall(r'[^\s(),"]+', script):
            if word.startswith("-l"):
                self.add_library(word[2:])
            elif os.path.isabs(word):
                for root in self._roots:
                    self.add_file(root + word)
            elif not word.isupper():
                for place in (directory or ".", ".", *self._directories):
                    self._probe.sought.add((place, word))
                    self.add_file(os.path.join(place, word))
