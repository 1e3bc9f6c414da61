"""Runs the compiler's commands of one build, or gives what they have made before."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..common import hardware
from ..common.notes import flag_notes, option_notes
from ..common.privacy import SMALL_TABLES, bytes_of_literals, bytes_of_tables
from .inputs import Answers, all_on_path, is_installed
from .lookup import Lookup, Unknown, without_hashes, write_whole
from .place import Place
from .probe import Probe, output_of, sources_of

# GCC, Clang, nvcc or the linker reads each of these.
_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH"),
    *("GCC_EXEC_PREFIX", "SOURCE_DATE_EPOCH", "LD_RUN_PATH", "LDEMULATION", "GNUTARGET"),
    *("CCC_OVERRIDE_OPTIONS", "CLANG_NO_DEFAULT_CONFIG", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
    *("NVCC_CCBIN", "CUDAFE_FLAGS", "PTXAS_FLAGS"),
)

_C_TEXT = re.compile(r"\.(c|cc|cp|cpp|cxx|C|cu|cuh|hip|h|hh|hpp|hxx|inc|inl|ipp|tcc)$")
_GCC_PREFIX = re.compile(r"(.*)/lib(?:exec)?/gcc/.*/cc1")

Commands = Sequence[Sequence[str]]
_Found = dict[tuple[str, str], object]


def has_large_tables(path: str) -> bool:
    return bytes_of_tables(Path(path).read_bytes()) > SMALL_TABLES


def run(
    place: Place,
    label: str,
    commands: Callable[[], Commands],
    build: Callable[[], Any],
    *,
    directory: str = ".",
    is_data: Callable[[str], bool] = has_large_tables,
) -> Any:
    """Make the output of the last command. Return None on a hit, or else what `build` does.

    `build` is the framework's own way to run the `commands` in `directory`. If it fails, it must
    raise or leave no output. `is_data` judges the path of a source that the framework has written.
    """
    store = place.store
    if store.mode == "none":
        return build()
    with Lookup(store, label) as lookup:
        step = None
        with store.guard:
            try:
                step = _Build(place, commands(), os.path.abspath(directory))
                if (binary := lookup.load(step.inputs, step.answer)) is not None:
                    write_whole(step.output, binary)
                    return None
                step.probe()
            except Unknown as problem:
                lookup.give_up(problem)
        result = build()
        with store.guard:
            if step and step.before and lookup.may_save and os.path.exists(step.output):
                try:
                    lookup.save(step.entry(), step.notes(), step.holds_data(is_data))
                except Unknown as problem:
                    lookup.give_up(problem)
            lookup.count_if_unsaved()
        return result


class _Build:
    def __init__(self, place: Place, commands: Commands, directory: str) -> None:
        self._place, self._directory = place, directory
        self._commands = [[*map(os.fsdecode, command)] for command in commands]
        self._words = [place.hide(word) for command in self._commands for word in command]
        self._sources = [place.hide(one) for words in self._commands for one in sources_of(words)]
        self._questions: tuple[Any, ...] = ()
        self.output = os.path.join(directory, output_of(self._commands[-1]))
        self.before: _Found = {}
        if any("\0" in word and "rpath" in word for word in self._words):
            raise Unknown("it is linked to its build directory")
        answers = Answers(place, directory)
        self.inputs = (
            [[*map(place.hide, command)] for command in self._commands],
            {source: answers.digest(source) for source in self._sources},
            {name: os.environ.get(name) for name in _VARIABLES},
            [all_on_path(command[0], directory)[:1] for command in self._commands],
            hardware.c_library(),
        )

    def answer(self, questions: tuple[Any, ...]) -> _Found:
        return Answers(self._place, self._directory).to(questions)

    def probe(self) -> None:
        start = time.time_ns()
        questions = Probe(self._place, self._directory).questions(self._commands)
        self._questions = tuple(questions)
        found = self.answer(self._questions)
        edited = any(os.stat(path).st_ctime_ns > start for path in self._own_files(found).values())
        if edited or any(found.get(("file", a), b) != b for a, b in self.inputs[1].items()):
            raise Unknown("an input changed during the build")
        self.before = found

    def entry(self) -> tuple[Any, object, bytes]:
        if self.answer(self._questions) != self.before:
            raise Unknown("an input changed during the build")
        return self._questions, self.before, Path(self.output).read_bytes()

    def holds_data(self, is_data: Callable[[str], bool]) -> bool:
        own = self._own_files(self.before).values()
        others = [path for path in own if not _C_TEXT.search(path)]
        if any(one.endswith((".a", ".o")) or os.path.getsize(one) > SMALL_TABLES for one in others):
            return True
        written = [path for path in map(self._path_of, self._sources) if self._place.holds(path)]
        texts = [os.fsencode(" ".join(word for word in self._words if word.startswith("-D")))]
        texts += [Path(path).read_bytes() for path in own]
        is_large = sum(map(bytes_of_literals, texts)) > SMALL_TABLES
        return is_large or any(is_data(os.path.normpath(path)) for path in written)

    def notes(self) -> dict[str, object]:
        """Return the key's ingredients by topic, for `explain`."""
        topics: dict[str, list[object]] = {"compiler": [], "system files": []}
        own = self._own_files(self.before)
        for (kind, subject), answer in self.before.items():
            package = re.search(r"/(?:site|dist)-packages/([^/]+)", subject)
            if kind == "hardware":
                topic = "cpu" if subject == "cpu" else "gpu"
            elif kind == "program" or (kind == "binary" and ".so" not in subject):
                topic = "compiler"
            elif kind == "variable":
                topic = "variables of the compiler's wrapper"
            elif kind not in ("file", "binary"):
                topic = "files on the search paths"
            elif subject in own or (kind == "binary" and not is_installed(subject)):
                topic = f"source {os.path.basename(subject)}"
            elif self._place.holds(self._path_of(subject)):
                topic, answer = "source", _generated_text(self._place, self._path_of(subject))
            else:
                topic = f"source files of {package[1]}" if package else "system files"
            topics.setdefault(topic, []).append(answer)
        flags = [without_hashes(word) for word in self._words if word.startswith("-")]
        variables = {name: value for name, value in self.inputs[2].items() if value}
        return {
            **topics,
            "options": (flags, variables),
            **flag_notes(flags),
            **option_notes({"the compiler": os.path.basename(self._words[0]), **variables}),
        }

    def _path_of(self, path: str) -> str:
        return os.path.join(self._directory, self._place.show(path))

    def _own_files(self, found: _Found) -> dict[str, str]:
        """Return the user's own inputs, with their full paths."""
        files = (path for (kind, path), digest in found.items() if kind == "file" and digest)
        paths = {one: self._path_of(one) for one in files}
        # A facility's compiler may lie anywhere.
        programs = (os.path.normpath(path) for kind, path in found if kind == "binary")
        prefixes = [match[1] for match in map(_GCC_PREFIX.match, programs) if match]
        of_gcc = [
            f"{one}/{part}/"
            for one in prefixes
            for part in ("include/c++", "lib/gcc", "libexec/gcc")
        ]
        return {
            one: path
            for one, path in paths.items()
            if not (is_installed(path) or os.path.normpath(path).startswith((*of_gcc,)))
            and not self._place.holds(path)
        }


def _generated_text(place: Place, path: str) -> str:
    return without_hashes(place.hide(os.fsdecode(Path(path).read_bytes())))
