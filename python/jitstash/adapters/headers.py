"""The headers that a C-like source may read, for frameworks whose keys leave them out.

No preprocessor runs. Every branch counts, and so does every file of the name on the search path:
too much in a key costs a compile, and too little gives a wrong result.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_SPLICE = re.compile(rb"\\[ \t]*\r?\n")
_COMMENTS = rb"(?:\s|/\*(?:(?!\*/).)*\*/)*"
_NAME = rb'(?:"([^"\n]+)"|<([^>\n]+)>|[A-Za-z_]\w*)'
# A directive may follow a comment on its line. One within a comment is only a needless match.
_DIRECTIVE = re.compile(
    rb"(?:(?:^|\r|\*/|\xef\xbb\xbf)[ \t\f\v]*(?:#|%:)"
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
    r"@|--?(options-file|optf|use-pch|include-pch|library)|-l(?!ineinfo|to)|[^-].*\.(a|o|bc|cu)$"
)
# Within one tick of a file system's clock, a second edit leaves the times as they were.
_SETTLING_SECONDS = 3


class Headers(NamedTuple):
    digests: dict[str, str]  # By path.
    complete: bool  # Not if a macro names a header, or an option a file that cannot be followed.
    own: list[str]  # The paths of those that are the user's.

    def stamp(self, *more: str) -> str:
        """Return a comment to end the source with, so that its key covers the headers and `more`.

        If they are incomplete it also stands for this run, and no other run finds the entry.
        """
        if self.complete and not self.digests and not more:
            return ""
        run = "" if self.complete else os.environ.get("_JITSTASH_RUN", str(os.getpid()))
        text = ascii((sorted(self.digests.items()), run, more))
        return f"\n\n// jitstash {_digest(text.encode())}\n"

    def notes(self) -> dict[str, str]:
        return {f"source {os.path.basename(path)}": self.digests[path] for path in self.own}


class _File(NamedTuple):
    digest: str
    names: list[str]
    computed: bool  # It includes the value of a macro.


def find_headers(
    source: bytes,
    options: Sequence[str],
    is_installed: Callable[[str], bool],
    covered: str | None = None,
) -> Headers:
    """Return the headers of a source that is compiled with these options.

    An include directory that `is_installed` belongs to a toolkit or framework, and its macros are
    taken to name its own headers. A user may keep headers there too, so a file is read again when
    its status changes. The framework's key already stands for the directories at and below
    `covered`, which are read once per process.
    """
    directories, forced, complete = _parse(options)
    installed = tuple(os.path.join(one, "") for one in directories if is_installed(one))
    searches_own = not all(os.path.join(one, "").startswith(installed) for one in directories)
    bundled = tuple(one for one in directories if covered is not None and one.startswith(covered))
    first = _scan(source)
    complete &= not first.computed
    digests: dict[str, str] = {}
    seen: set[str] = set()
    wanted = [(name, ["."]) for name in (*forced, *first.names)]
    while wanted:
        name, nearby = wanted.pop()
        for directory in (*nearby, *directories):
            path = os.path.join(directory, name)
            # Or a cycle would spell ever longer paths. A toolkit is often reached through a link.
            if "./" in name and path.startswith(installed):
                path = os.path.normpath(path)
            elif "./" in name:
                try:
                    parent = os.path.realpath(os.path.dirname(path))
                except OSError:  # The working directory has been removed.
                    complete = False
                    continue
                path = os.path.join(parent, os.path.basename(path))
            fixed = path.startswith(installed)
            is_covered = covered is not None and path.startswith(covered)
            # Covered headers matter only because the user's may stand in for what they include.
            if path in seen or (is_covered and not searches_own):
                continue
            seen.add(path)
            if not fixed:
                file = _read(path)
            elif is_covered:
                file = _read_once(path, ())
            else:
                file = None if _is_only_bundled(path, name, bundled) else _read_installed(path)
            if file is None:
                continue
            if not is_covered:
                digests[path] = file.digest
            complete &= fixed or not file.computed
            places = [os.path.dirname(path)] if fixed else [os.path.dirname(path), "."]
            wanted += [(included, places) for included in file.names]
    return Headers(digests, complete, [path for path in digests if not path.startswith(installed)])


def _parse(options: Sequence[str]) -> tuple[list[str], list[str], bool]:
    """Return the include directories, the headers that are forced in, and whether that is all."""
    directories: list[str] = []
    forced: list[str] = []
    complete = True
    # Compilers differ on whether a space, a comma or "=" ends a word, so each reading counts.
    line = " ".join(options)
    splits = (re.findall(rf'(?:"[^"]*"|[^\s"{ends}])+', line) for ends in ("", ",="))
    for reading in (options, *splits):
        words = iter(word.strip() for word in reading)
        for word in words:
            if _OPAQUE_OPTION.match(word):
                complete = False
            elif match := _OPTION.fullmatch(word):
                (directories if match[1] else forced).extend(_paths(match[2] or next(words, "")))
    return list(filter(os.path.isdir, dict.fromkeys(directories))), forced, complete


def _paths(value: str) -> Iterator[str]:
    return filter(None, (value.strip('"'), *value.strip('"').split(",")))


def _scan(text: bytes) -> _File:
    found = [quoted or angled for quoted, angled in _DIRECTIVE.findall(_SPLICE.sub(b"", text))]
    return _File(_digest(text), [os.fsdecode(name) for name in found if name], not all(found))


def _read(path: str) -> _File | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return _scan(file.read())
    except OSError:
        return None  # The compiler cannot read it either.


def _read_installed(path: str) -> _File | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if time.time() - status.st_ctime < _SETTLING_SECONDS:
        return _read(path)
    return _read_once(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.cache
def _read_once(path: str, _version: tuple[int, ...]) -> _File | None:
    return _read(path)


@functools.cache
def _is_only_bundled(path: str, name: str, bundled: tuple[str, ...]) -> bool:
    """Spare the framework's own kernels a search of each toolkit for the framework's headers."""
    is_bundled = any(os.path.isfile(os.path.join(directory, name)) for directory in bundled)
    return is_bundled and not os.path.exists(path)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
