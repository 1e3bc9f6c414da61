"""Asks a compiler what a command would read. Only a build that is about to run does that.

It knows the drivers of GCC and Clang, and nvcc. Whatever it cannot follow raises Unknown.
"""

from __future__ import annotations

import itertools
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from ... import _core
from . import linking, searches, wrappers
from .inputs import Answers, Questions, all_on_path, is_installed
from .lookup import Unknown
from .place import Place

_SOURCE = re.compile(r"[^-].*\.(c|cc|cp|cpp|cxx|c\+\+|C|cu|hip)")
_TAKES_A_FILE = ("-o", "-MF", "-MT", "-MQ")
_NOT_FOR_PREPROCESSOR = re.compile(r"-(c|w|P|shared|M+D|MP|Werror.*|pedantic-errors|Wfatal-errors)")
_UNSEEN_FILES = re.compile(
    r"@|-f(profile-(?!update)|auto-profile|branch-prob|test-cov|(cxx-|implicit-)?module|dump-)"
    r"|-(include-pch|T|-script|-coverage|gsplit-dwarf|-?save-temps|Map|x ?assembler)"
    r"|[^-].*\.([sS]|f|F|f90|F90|ll|bc)$"
)
_FOR_THIS_PROCESSOR = re.compile(r"=(native|host)\b|-x[Hh]ost\b|(?<!\S)-fast(?!\S)")
_ASSEMBLER_READS = re.compile(rb'\.incbin\b|\.include\s*\\"')
_BETWEEN_LITERALS = re.compile(rb'(?<!\\)"(?:\s|#.*\n)*"')
_SEARCH_LIST = re.compile(r'search starts here:\n((?: .*\n)*)|ignoring \w+ directory "(.*)"')
_OF_CUDA = "bin/nvcc.profile bin/ptxas bin/fatbinary bin/cudafe++ bin/nvlink nvvm/bin/cicc"


def sources_of(command: Sequence[str]) -> list[str]:
    return [
        word
        for before, word in itertools.pairwise(command)
        if _SOURCE.fullmatch(word) and before not in (*_TAKES_A_FILE, "-include", "-imacros")
    ]


def output_of(command: Sequence[str]) -> str:
    if "-o" not in command[:-1]:
        raise Unknown("a command names no output")
    return command[len(command) - command[::-1].index("-o")]


class Probe:
    """Collects the inputs of the commands of one build."""

    def __init__(self, place: Place, directory: str) -> None:
        self.place, self.directory = place, directory
        self.files: set[str] = set()
        self.binaries: set[str] = set()
        self.sought: set[tuple[str, str]] = set()  # Each is a directory, and a path within it.
        self.directories: set[str] = set()
        self.programs: set[str] = set()
        self.variables: set[str] = set()
        self.hardware: set[str] = set()
        self._outputs: set[str] = set()

    def questions(self, commands: Sequence[Sequence[str]]) -> Questions:
        self._outputs = {self.path_of(output_of(command)) for command in commands}
        objects = self._outputs - {self.path_of(output_of(commands[-1]))}
        try:
            for output in objects:  # Clang's driver wants the linker's inputs to exist.
                os.makedirs(os.path.dirname(output), exist_ok=True)
                Path(output).touch()
            for command in commands:
                self._add_command([*command])
        finally:
            for output in objects:
                Path(output).unlink(missing_ok=True)

        def hidden(paths: Iterable[str]) -> list[str]:
            return sorted(map(self.place.hide, paths))

        files, binaries = (
            hidden(path for path in paths if self.path_of(path) not in self._outputs)
            for paths in (self.files, self.binaries)
        )
        answers = Answers(self.place, self.directory)
        names = searches.names_to_ask(answers, ((self.place.hide(a), b) for a, b in self.sought))
        stamps = {path: _core.stamp_of(path) for path in files if is_installed(path)}
        known = {path: (stamp, answers.digest(path)) for path, stamp in stamps.items() if stamp}
        rest = (self.directories, self.programs, self.variables, self.hardware)
        return Questions._make((files, binaries, names, *map(hidden, rest), known))

    def path_of(self, path: str) -> str:
        return os.path.join(self.directory, path)

    def note_if_native(self, text: str) -> None:
        if _FOR_THIS_PROCESSOR.search(text):
            self.hardware.add("cpu")

    def _add_command(self, command: list[str]) -> None:
        self._add_words(command)
        if any(os.path.basename(word) == "nvcc" for word in command[:2]):
            self._add_nvcc(command)
            return
        self._add_driver(command)
        for source in sources_of(command):
            self._add_headers(command, source)

    def _add_words(self, words: Sequence[str]) -> None:
        """Any word that names a file is an input, such as a plugin, an object or a symbol list."""
        for before, word in itertools.pairwise(words):
            if before in (*_TAKES_A_FILE, "-MD", "-MMD", "-dependency-file") or word[:2] == "-D":
                continue
            is_list = word.startswith(("-Wl,", "-Wa,", "-Wp,"))
            for part in word.split(",") if is_list else [word]:
                if _UNSEEN_FILES.match(part) and not part.startswith(("-Tbss", "-Tdata", "-Ttext")):
                    raise Unknown(f"{part.partition('=')[0]} uses files that cannot be followed")
                if os.path.isfile(self.path_of(path := part.rpartition("=")[2])):
                    (self.binaries if linking.is_shared(path) else self.files).add(path)

    def _add_driver(self, command: list[str]) -> None:
        """The long forms keep a wrapper that counts builds from counting this call."""
        long_forms = {"-c": "--compile", "-shared": "--shared"}
        _, said = self._run([*(long_forms.get(word, word) for word in command), "-###"])
        lines = [shlex.split(line) for line in said.splitlines() if re.match(r" [^ (]", line)]
        if not lines or not re.search(r"^(gcc|.*clang) version |^InstalledDir: ", said, re.M):
            raise Unknown(f"{os.path.basename(command[0])} is neither GCC, Clang nor nvcc")
        settings = dict(re.findall(r"^(COLLECT_GCC|COMPILER_PATH)=(.*)", said, re.MULTILINE))
        clangs = [line[0] for line in lines if line[1:2] == ["-cc1"]]
        installed = re.findall(r"^InstalledDir: (.*)", said, re.MULTILINE)
        drivers = [*settings.get("COLLECT_GCC", "").split(), *clangs]
        wrappers.add(self, command, drivers + [f"{one}/clang" for one in installed])
        self.note_if_native(f"{said} {shlex.join(command)}")
        self.files.update(
            re.findall(r"^(?:Reading specs from|Configuration file:) (.*)", said, re.M)
        )
        tools = {"as", "specs"}
        passed_on = {b for line in lines for a, b in itertools.pairwise(line) if a == "-o"}
        for line in lines:
            (self.binaries if "/" in line[0] else self.programs).add(line[0])
            self._add_words(["-" if word in passed_on else word for word in line])
            if re.fullmatch(r"collect2|(.*-)?ld(\.\w+)?", os.path.basename(line[0])):
                tools |= linking.add(self, line)
        for directory in filter(None, settings.get("COMPILER_PATH", "").split(":")):
            self.binaries.update(directory + tool for tool in tools)

    def _add_headers(self, command: list[str], source: str) -> None:
        others = set(sources_of(command)) - {source}
        words = [
            word
            for before, word in zip(["", *command], command, strict=False)
            if not {before, word} & {*_TAKES_A_FILE}
            and not _NOT_FOR_PREPROCESSOR.fullmatch(word)
            and word not in others
        ]
        listed = os.path.join(self.place.path, f"{os.urandom(8).hex()}.d")
        words += ["-E", "-v", "-MD", "-MT", "x", "-MF", listed, "-Wdate-time", "-Wsystem-headers"]
        try:
            text, said = self._run(words)
            headers = searches.dependencies_in(os.fsdecode(Path(listed).read_bytes()))
        finally:
            Path(listed).unlink(missing_ok=True)
        if "date-time]" in said or "might prevent reproducible builds" in said:
            raise Unknown("it uses the date or the time")
        if _ASSEMBLER_READS.search(_BETWEEN_LITERALS.sub(b"", text)):
            raise Unknown("its assembly includes a file")
        if "End of search list" not in said:
            raise Unknown("the compiler does not say where it searches for headers")
        found = _SEARCH_LIST.findall(said)
        directories = [one.strip() for some in found for one in "".join(some).splitlines()]
        self.files.update(headers)
        self.directories.update(directories)
        self.sought |= searches.places_tried(self.directory, headers, directories, words)

    def _add_nvcc(self, command: list[str]) -> None:
        _, said = self._run([*command, "--dryrun"])
        steps = re.findall(r"^#\$ (.*)", said, re.MULTILINE)
        here = [step.removeprefix("_HERE_=") for step in steps if step.startswith("_HERE_=")]
        passes = [shlex.split(step) for step in steps if " -E " in step]
        if not here or (sources_of(command) and not passes):
            raise Unknown("nvcc does not say what it runs")
        wrappers.add(self, command, [f"{here[0]}/nvcc"])
        self.binaries.update(f"{here[0]}/../{name}" for name in _OF_CUDA.split())
        self.programs.add("as")
        if "native" in " ".join(command):
            self.hardware.update(("cpu", "gpus"))
        if not passes:
            raise Unknown("nvcc links device code")
        for words in passes:
            if not all_on_path(words[0], self.directory):
                raise Unknown("nvcc's host compiler is not on PATH")
            self._add_driver(words)
            for source in sources_of(words):
                self._add_headers(words, source)

    def _run(self, words: list[str]) -> tuple[bytes, str]:
        try:
            done = subprocess.run(
                words,
                cwd=self.directory,
                env=os.environ | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        except (OSError, subprocess.CalledProcessError):
            raise Unknown(f"{os.path.basename(words[0])} does not list its inputs") from None
        return done.stdout, os.fsdecode(done.stderr)
