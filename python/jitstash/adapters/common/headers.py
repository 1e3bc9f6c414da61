"""Finds the headers that a C-like source may read, for frameworks whose keys leave them out.

No preprocessor runs. Every branch counts, and so does every file of the name on the search path:
too much in a key costs a compile, and too little gives a wrong result.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from . import files
from .privacy import bytes_of_literals

SPLICE = re.compile(rb"(?:\\|\?\?/)[ \t]*(?:\r\n?|\n)")
_COMMENTS = rb"(?:\s|/\*(?:(?!\*/).)*\*/)*"
_NAME = rb'(?:"([^"\n]+)"|<([^>\n]+)>|[A-Za-z_]\w*)'
# A directive may follow a comment on its line. One within a comment is only a needless match.
_DIRECTIVE = re.compile(
    rb"(?:(?:^|\r|\*/|\xef\xbb\xbf)[ \t\f\v]*(?:#|%:|\?\?=)"
    + _COMMENTS
    + rb"(?:include_next|include|import|embed)\b|__has_(?:include_next|include|embed)\s*\()"
    + _COMMENTS
    + _NAME,
    re.MULTILINE | re.DOTALL,
)
_DIRECTORY_FLAGS = (
    "-I|--include-path|--include-directory|--system-include|-isystem|-iquote|-idirafter"
)
_FILE_FLAGS = "--pre-include|--include|-include|-imacros"
_OPTION = re.compile(rf"(?:({_DIRECTORY_FLAGS})|{_FILE_FLAGS})[=\s]*(.*)", re.DOTALL)
_OPAQUE_OPTION = re.compile(
    r"@|--?(options-file|optf|(use-|include-)?pch|library|i?sysroot|i(with)?prefix|f\S*modules?\b)"
    r"|-l(?!ineinfo|to|cudadevrt)|[^-].*\.(a|o|bc|cu)$"
)
# A library may include the value of a macro that the user defines.
_HEADER_IN_MACRO = re.compile(
    rb"(?:define\s+\w+\s+|-D\s*\w+=)[\\'\"<]*([^\\'\"<>\n]+?\.(?:h|hh|hpp|hxx|cuh|inc|inl|cl))\b"
)
_UNSEEN_INPUT = re.compile(rb"\b__(?:DATE|TIME|TIMESTAMP)__\b|\.incbin\b|\.include\s*\\\"")
_FOR_A_SHELL = re.compile(r"^~|[$`\\]")  # nvcc passes options on through one.
# These libraries of CUDA's and ROCm's choose among their own headers with macros.
_CHOOSES_HEADERS = re.compile(r"(cccl/|libcudacxx/)?(thrust|cub|cuda|nv|hip\w*|roc\w+)/")
_PATH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


class Headers(NamedTuple):
    digests: dict[str, str]  # The keys are paths.
    problem: str  # This says why there may be more inputs than these, or is "".
    own: list[str]  # These paths are of the user's own headers.
    literal_bytes: int  # The source and the user's headers spell out so much data.

    def stamp(self) -> str:
        """Return a comment to end the source with, so that a compiler's own cache covers them.

        With a problem it is never the same twice.
        """
        if not self.problem and not self.digests:
            return ""
        unique = os.urandom(16) if self.problem else b""
        return f"\n\n// jitstash {_digest(ascii(sorted(self.digests.items())).encode() + unique)}\n"

    def notes(self) -> dict[str, str]:
        return {f"source {os.path.basename(path)}": self.digests[path] for path in self.own}


class _File(NamedTuple):
    digest: str
    names: list[str]
    is_computed: bool  # It includes the value of a macro.
    problem: str  # It also reads these.
    literal_bytes: int


def options_from_variables() -> list[str]:
    """Return the options that stand for the search paths which GCC and Clang read."""
    paths = (path for name in _PATH_VARIABLES for path in os.environ.get(name, "").split(":"))
    return [f"-I{path}" for path in paths if path]


def find_headers(
    source: bytes,
    options: Sequence[str],
    is_installed: Callable[[str], bool],
    covered: str | None = None,
) -> Headers:
    """Return the headers of a source that is compiled with these options.

    An include directory that `is_installed` belongs to a toolkit or framework. A user may keep
    headers there too, so a file is read again when its status changes. The framework's key already
    stands for the directories at and below `covered`, which are read once per process.
    """
    directories, forced, problem = _parse(options)
    installed = tuple(os.path.join(one, "") for one in directories if is_installed(one))
    searches_own = not all(os.path.join(one, "").startswith(installed) for one in directories)
    bundled = tuple(one for one in directories if covered is not None and one.startswith(covered))
    first, in_options = _scan(source, True), _scan(os.fsencode("\n".join(options)), True)
    problem = problem or first.problem or in_options.problem
    is_computed = first.is_computed
    literal_bytes = first.literal_bytes + in_options.literal_bytes
    digests: dict[str, str] = {}
    seen: set[str] = set()
    wanted = [(name, ["."]) for name in (*forced, *in_options.names, *first.names)]
    while wanted:
        name, nearby = wanted.pop()
        for directory in (*nearby, *directories):
            path = os.path.join(directory, name)
            # A cycle would give ever longer paths. A toolkit is often reached through a link.
            if "./" in name and path.startswith(installed):
                path = os.path.normpath(path)
            elif "./" in name:
                try:
                    parent = os.path.realpath(os.path.dirname(path))
                except OSError:
                    problem = "the working directory has been removed"
                    continue
                path = os.path.join(parent, os.path.basename(path))
            fixed = path.startswith(installed)
            is_covered = covered is not None and path.startswith(covered)
            # Covered headers matter only because the user's may stand in for what they include.
            if path in seen or (is_covered and not searches_own):
                continue
            seen.add(path)
            if not fixed:
                file = _read(path, True)
            elif is_covered:
                file = _read_once(path, ())
            else:
                file = None if _is_only_bundled(path, name, bundled) else _read_installed(path)
            if file is None:
                continue
            if not is_covered:
                digests[path] = file.digest
            problem = problem or file.problem
            if file.is_computed and not is_covered:
                below = (path.removeprefix(one) for one in installed if path.startswith(one))
                is_computed |= not any(map(_CHOOSES_HEADERS.match, below))
            literal_bytes += file.literal_bytes
            places = [os.path.dirname(path)] if fixed else [os.path.dirname(path), "."]
            wanted += [(included, places) for included in file.names]
    own = [path for path in digests if not path.startswith(installed)]
    problem = "a macro names a header" if is_computed else problem
    return Headers(digests, problem, own, literal_bytes)


def _parse(options: Sequence[str]) -> tuple[list[str], list[str], str]:
    """Return the include directories, the headers that are forced in, and why that is not all."""
    directories: list[str] = []
    forced: list[str] = []
    problem = ""
    # Compilers differ on whether a space, a comma or "=" ends a word, so each reading counts.
    line = " ".join(options).replace("'", '"')
    splits = (re.findall(rf'(?:"[^"]*"|[^\s"{ends}])+', line) for ends in ("", ",="))
    for reading in (options, *splits):
        words = iter(word.strip() for word in reading)
        for word in words:
            if _OPAQUE_OPTION.match(word):
                problem = "an option names an input that cannot be followed"
            elif match := _OPTION.fullmatch(word.removeprefix('"')):
                value = match[2] or next(words, "")
                (directories if match[1] else forced).extend(_paths(value))
                if _FOR_A_SHELL.search(value):
                    problem = "an option has a path for a shell to expand"
    return list(filter(os.path.isdir, dict.fromkeys(directories))), forced, problem


def _paths(value: str) -> Iterator[str]:
    return filter(None, (value.strip('"'), *value.strip('"').split(",")))


def _scan(text: bytes, is_own: bool) -> _File:
    spliced = SPLICE.sub(b"", text)
    found = [quoted or angled for quoted, angled in _DIRECTIVE.findall(spliced)]
    is_computed = not all(found)
    unseen = _UNSEEN_INPUT.search(spliced) if is_own else None
    found += _HEADER_IN_MACRO.findall(spliced) if is_own else []
    return _File(
        _digest(text),
        [os.fsdecode(name) for name in found if name],
        is_computed,
        f"it uses {unseen[0].decode()}" if unseen else "",
        bytes_of_literals(text) if is_own else 0,
    )


def _read(path: str, is_own: bool) -> _File | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return _scan(file.read(), is_own)
    except OSError:
        return None  # The compiler cannot read it either.


def _read_installed(path: str) -> _File | None:
    try:
        version = files.version_of(path)
    except (OSError, ValueError):
        return None
    return _read_once(path, version) if version else _read(path, False)


@functools.lru_cache(4096)
def _read_once(path: str, _version: tuple[int, ...]) -> _File | None:
    return _read(path, False)


@functools.lru_cache(4096)
def _is_only_bundled(path: str, name: str, bundled: tuple[str, ...]) -> bool:
    """Spare the framework's own kernels a search of each toolkit for the framework's headers."""
    is_bundled = any(os.path.isfile(os.path.join(directory, name)) for directory in bundled)
    return is_bundled and not os.path.exists(path)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
