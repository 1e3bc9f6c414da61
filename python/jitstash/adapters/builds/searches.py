"""Finds where a preprocessor may have looked for headers, which its own list leaves out.

A file that appears in such a place can hide the one that was read, or change __has_include.
"""

from __future__ import annotations

import collections
import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..common.headers import SPLICE
from .inputs import Answers, is_installed
from .lookup import Unknown

_COMMENT = rb"/\*(?s:.*?)\*/"
# A name on any line of these kinds counts, since a macro can pass it on to an #include.
_DIRECTIVE = re.compile(
    rb"(?:#|%%:|\?\?=)(?:[ \t]|%s)*(?:include|import|embed|if|elif|define)(?:%s|[^\n])*"
    % (_COMMENT, _COMMENT)
)
_NAME = re.compile(rb'"([^"\n\0]{1,255})"|<([^<>\n\0]{1,255})>')
_COMPUTED_INCLUDE = re.compile(rb"(?:include|include_next|import|embed)\b\s*[A-Za-z_/]")
_COMPUTED_TEST = re.compile(rb'__has_(?:include|include_next|embed)\s*\(\s*[^\s"<]')


def dependencies_in(rule: str) -> list[str]:
    """Return the files of a rule for make."""
    words = re.findall(r"(?:\\[ \t]|\S)+", rule.replace("\\\n", " "))
    return [re.sub(r"\\([ \t#])|\$(\$)", r"\1\2", word) for word in words[1:]]


def places_tried(
    working_directory: str, files: Sequence[str], directories: Sequence[str], words: Sequence[str]
) -> set[tuple[str, str]]:
    """Return pairs of a directory and a name. Every branch counts, and every directory."""
    # A name that a macro has made shows only in the path at which it was found.
    prefixes = {os.path.join(one, "") for one in directories} | {""}
    found = {path[len(one) :] for path in files for one in prefixes if path.startswith(one)}
    found = {name for name in found if not os.path.isabs(name)}
    given = {word.removeprefix("-include") for word in words if not word.startswith("-D")} & found
    for word in words:
        given.update(os.fsdecode(a or b) for a, b in _NAME.findall(os.fsencode(word)))
    names, places = found | given, {(".", name) for name in given}
    macros: set[str] = set(given)
    testers = []
    for path in files:
        full = os.path.join(working_directory, path)
        text = Path(full).read_bytes()
        quoted, angled, defined, computes, tests = _scan(text)
        if tests and not is_installed(full):
            raise Unknown("a macro names a header for __has_include")
        names |= quoted | angled
        macros |= defined
        beside = os.path.dirname(path) or "."
        places.update((beside, name) for name in (quoted | found if computes else quoted))
        testers += [beside] * tests
    places.update((beside, name) for beside in testers for name in macros)
    return places | {(directory, name) for directory in directories for name in names}


def names_to_ask(answers: Answers, places: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return the names by directory. A path is followed only as far as it exists."""
    asked = collections.defaultdict(set)
    for directory, path in places:
        parts = [part for part in path.split("/") if part]
        if os.path.isabs(path):
            directory = "/"
        for part in parts:
            asked[directory].add(part)
            if not answers.kind_of(directory, part).startswith("directory"):
                break
            directory = os.path.join(directory, part)
    return {directory: sorted(asked[directory]) for directory in sorted(asked)}


@functools.lru_cache(512)
def _scan(text: bytes) -> tuple[set[str], set[str], set[str], bool, bool]:
    """Return the names in quotes, those in brackets and those that macros define.

    Also tell whether a macro names a header for an #include, and for __has_include.
    """
    quoted: set[str] = set()
    angled: set[str] = set()
    defined, computes, tests = set(), False, False
    for line in _DIRECTIVE.findall(SPLICE.sub(b"", text)):
        start = re.sub(_COMMENT, b" ", line).lstrip(b"#%:?= \t")
        for in_quotes, in_brackets in {*_NAME.findall(line), *_NAME.findall(start)}:
            name = os.fsdecode(in_quotes or in_brackets)
            (quoted if in_quotes else angled).add(name)
            if start.startswith(b"define"):
                defined.add(name)
        computes |= bool(_COMPUTED_INCLUDE.match(start))
        tests |= bool(_COMPUTED_TEST.search(start)) and not start.startswith(b"define __has_")
    return quoted, angled, defined, computes, tests
