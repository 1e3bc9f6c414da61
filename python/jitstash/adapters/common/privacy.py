"""Decides how far an entry may travel, so that no data set reaches another user."""

from __future__ import annotations

import enum
import os
import re

from ..._attach import is_users_directory

SMALL_TABLES = 4096  # An entry with more bytes of constants than these may hold a data set.
BYTES_PER_NUMBER = 4
_NUMBER = rb"\.?\d[\w.]*(?:(?<=[eEpP])[-+]\w+)?"
_LITERAL = re.compile(rb"(?<![\w.])" + _NUMBER)
# Between two elements lie a comma, and perhaps brackets, signs, and a cast or constructor.
_BETWEEN = rb"[\s)}]*,[-+\s({]*(?:[A-Za-z_][\w:]*\s*[(){][-+\s({]*)?"
_ELEMENT = rb"(?:%s|'(?:[^'\\\n]|\\\w{1,3}|\\.)')" % _NUMBER
_TABLE = re.compile(rb"(?<![\w.])%s(?:%s%s){15,}" % (_ELEMENT, _BETWEEN, _ELEMENT))
_TEXT_OR_COMMENT = re.compile(
    rb'(R"([^\s()]{0,16})\((?s:.*?)\)\2"|"(?:[^"\\\n]|\\(?s:.))*")'
    rb"|//[^\n]*|/\*(?s:.*?)\*/|#\s*line\b[^\n]*"
)
_PYTHON_TEXT_OR_COMMENT = re.compile(rb"""(?s)(('{3}|"{3}|['"])(?:\\.|(?!\2)[^\\])*\2)|#[^\n]*""")


class Reach(enum.Enum):
    TIERS = enum.auto()
    OWNER = enum.auto()  # It is published only to a tier that no other user can read.
    NODE = enum.auto()


def reach_of(*, holds_data: bool, asked: bool = True, directory: str | None = None) -> Reach:
    """Return an entry's reach. The program `asked` for a cache, perhaps in its own `directory`."""
    if holds_data:
        return Reach.OWNER if asked else Reach.NODE
    return Reach.OWNER if directory and _is_private(directory) else Reach.TIERS


def bytes_of_literals(source: bytes, *, is_python: bool = False) -> int:
    """Estimate the data that a C-like or Python source spells out.

    A table counts whole. Other numbers and texts count once each, however often they appear.
    """
    pattern = _PYTHON_TEXT_OR_COMMENT if is_python else _TEXT_OR_COMMENT
    texts = {text for text, _ in pattern.findall(source)}
    code = pattern.sub(b" ", source)
    elements = sum(table.count(b",") + 1 for table in _TABLE.findall(code))
    scattered = set(_LITERAL.findall(_TABLE.sub(b" ", code)))
    return BYTES_PER_NUMBER * (elements + len(scattered)) + sum(map(len, texts))


def bytes_of_tables(source: bytes) -> int:
    """Count only the tables, for a source in which most text is its generator's own."""
    return BYTES_PER_NUMBER * sum(table.count(b",") + 1 for table in _TABLE.findall(source))


def _is_private(directory: str) -> bool:
    """One that the framework would have made counts by its parent, unless that is the home."""
    try:
        if not is_users_directory(directory):
            return False
        if not os.path.exists(directory):
            directory = os.path.dirname(os.path.abspath(directory))
            if directory == os.path.expanduser("~"):
                return False
        return not os.stat(directory).st_mode & 0o077
    except (OSError, ValueError):
        return False
