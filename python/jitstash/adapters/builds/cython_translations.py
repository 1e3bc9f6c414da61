"""Shares the C that Cython writes into a directory of ours.

Cython finds every .pxd and included file through one method. Its calls are the questions.
"""

from __future__ import annotations

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..._attach import after_import, encode
from ..common import patching
from ..common.privacy import SMALL_TABLES, bytes_of_literals
from . import place, setuptools_builds
from .inputs import Answers, is_installed
from .lookup import Lookup, Unknown, without_hashes, write_whole

_OUTPUTS = ("c_file", "h_file", "api_file", "i_file")
_PLAIN = (bool, int, float, str, bytes, tuple, list, dict, type(None))
_Search = tuple[str, Any, bool, bool, Any]  # These are the arguments of Cython's search.


@functools.cache
def share() -> None:
    """Share the translations, and the builds that follow them."""
    setuptools_builds.share()
    after_import("Cython.Compiler.Main", _patch)
    after_import("Cython.Build.Dependencies", _patch_patterns)


def _patch_patterns() -> None:
    dependencies = sys.modules["Cython.Build.Dependencies"]
    patching.expect(dependencies, "extended_iglob", "pattern")
    patching.replace(patching.around(dependencies, "extended_iglob", _files_matching))


def _files_matching(stock: Callable[[str], Iterator[str]], pattern: str) -> Iterator[str]:
    """Cython takes a source's path for a pattern, and PBS has brackets in a job array's TMPDIR."""
    return iter([pattern]) if place.holding(pattern) else stock(pattern)


def _patch() -> None:
    main: Any = sys.modules["Cython.Compiler.Main"]
    patching.expect(main, "run_pipeline", "source options full_module_name context")
    patching.expect(
        main.Context,
        "search_include_directories",
        "self qualified_name suffix source_pos include sys_path source_file_path",
    )
    patching.replace(patching.around(main, "run_pipeline", _run_pipeline))


def _run_pipeline(
    stock: Callable[..., Any], source: str, options: Any, full_module_name: Any, context: Any
) -> Any:
    ours = place.holding(options.output_file or "/")
    if ours is None or ours.store.mode == "none" or options.annotate or options.np_pythran:
        return stock(source, options, full_module_name, context)
    with Lookup(ours.store, f"{full_module_name} to C") as lookup:
        step = None
        with ours.store.guard:
            try:
                step = _Translation(ours, source, options, full_module_name, context)
                if (outputs := lookup.load(step.inputs, step.answer)) is not None:
                    return step.restore(*outputs)
                step.watch()
            except Unknown as problem:
                lookup.give_up(problem)
        result = stock(source, options, full_module_name, context)
        with ours.store.guard:
            if step and lookup.may_save and not result.num_errors:
                try:
                    entry = step.entry(result)
                    lookup.save(entry, step.notes(), entry[2][1])
                except Unknown as problem:
                    lookup.give_up(problem)
            lookup.count_if_unsaved()
        return result


def _settings_in(module: str) -> list[tuple[str, object]]:
    """The table directive_types has the functions that check a directive, and is no setting."""
    return sorted(
        (name, value)
        for name, value in vars(sys.modules[f"Cython.Compiler.{module}"]).items()
        if isinstance(value, _PLAIN) and not name.startswith(("__", "directive_types"))
    )


class _Translation:
    def __init__(
        self, ours: place.Place, source: str, options: Any, name: Any, context: Any
    ) -> None:
        self._place, self._context = ours, context
        self._source = os.path.abspath(source)
        self._search = context.search_include_directories
        self._found: dict[_Search, object] = {}
        self._read = {self._source: Path(source).read_bytes()}
        compiler = os.path.dirname(sys.modules["Cython.Compiler.Main"].__file__ or "")
        settings = [_settings_in(module) for module in ("Options", "DebugFlags")]
        given = {key: value for key, value in vars(options).items() if key != "create_extension"}
        self._options = ours.hide(repr((sorted(given.items()), settings)))
        self._constants = encode(repr(options.compile_time_env))
        if " at 0x" in self._options:
            raise Unknown("an option of Cython's has a value that cannot be compared")
        # Tracebacks name a source by its path from the working directory, if it lies in there.
        shown = "" if ours.holds(self._source) else os.path.relpath(self._source)
        self.inputs = (
            sys.modules["Cython"].__version__,
            (compiler, self._digest(f"{compiler}/Main.py")),
            (str(name), ours.hide(self._source), "" if shown.startswith("../") else shown),
            self._digest(self._source),
            self._options,
        )

    def answer(self, questions: list[_Search | None]) -> list[object]:
        return [self._ask(one) if one else tuple(platform.uname()) for one in questions]

    def watch(self) -> None:
        def search(
            qualified_name: str,
            suffix: Any = None,
            source_pos: Any = None,
            include: bool = False,
            sys_path: bool = False,
            source_file_path: Any = None,
        ) -> Any:
            path = self._search(
                qualified_name, suffix, source_pos, include, sys_path, source_file_path
            )
            with self._place.store.guard:
                asker = source_file_path or (source_pos and source_pos[0].filename)
                asker = asker and self._place.hide(str(asker))
                question = (str(qualified_name), suffix, include, sys_path, asker)
                self._found.setdefault(question, None)
                self._found[question] = self._found[question] or self._ask(question)
                if path:
                    self._read[os.path.abspath(path)] = Path(path).read_bytes()
            return path

        self._context.search_include_directories = search

    def entry(self, result: Any) -> tuple[Any, object, Any]:
        questions: list[_Search | None] = [*self._found]
        is_same = self.answer(questions) == [*self._found.values()]
        if not is_same or self._digest(self._source) != self.inputs[3]:
            raise Unknown("an input changed during the build")
        if any(b"UNAME_" in text for text in self._read.values()):
            questions.append(None)
        paths = {name: path for name in _OUTPUTS if (path := getattr(result, name, None))}
        outputs = {
            name: (self._place.hide(path), self._place.hide(os.fsdecode(Path(path).read_bytes())))
            for name, path in paths.items()
        }
        setuptools_builds.holds_data[os.path.abspath(result.c_file)] = self._holds_data()
        return questions, self.answer(questions), (outputs, self._holds_data())

    def restore(self, outputs: dict[str, tuple[str, str]], holds_data: bool) -> Any:
        result = sys.modules["Cython.Compiler.Main"].CompilationResult()
        result.main_source_file, result.num_errors = self._source, 0
        for name, (path, text) in outputs.items():
            setattr(result, name, self._place.show(path))
            write_whole(os.path.abspath(getattr(result, name)), os.fsencode(self._place.show(text)))
        setuptools_builds.holds_data[os.path.abspath(result.c_file)] = holds_data
        return result

    def _holds_data(self) -> bool:
        own = [text for path, text in self._read.items() if not is_installed(path)]
        sizes = (bytes_of_literals(text, is_python=True) for text in (*own, self._constants))
        return sum(sizes) > SMALL_TABLES

    def notes(self) -> dict[str, object]:
        notes: dict[str, object] = {"options": without_hashes(self._options)}
        for path, text in self._read.items():
            is_generated = path == self._source and self._place.holds(path)
            notes["source" if is_generated else f"source {os.path.basename(path)}"] = text
        return notes | {"version": self.inputs[:2]}

    def _ask(self, question: _Search) -> object:
        name, suffix, include, sys_path, asker = question
        path = self._search(
            name, suffix, None, include, sys_path, asker and self._place.show(asker)
        )
        return path and (self._place.hide(str(path)), self._digest(path))

    def _digest(self, path: str) -> str:
        return Answers(self._place, os.getcwd()).digest(self._place.hide(path))
