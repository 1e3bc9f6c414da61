"""Writes the notes from which `jitstash explain` tells two entries of one label apart."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping

from ..._attach import encode

_LONGEST_SHOWN = 48
_MOST_OPTIONS = 64
# Other users may read notes, so a path or any longer text is kept only as a hash.
_HARMLESS = re.compile(r"[\w .,:+=(){}\[\]'-]*", re.ASCII)


class _Shown(str):
    """A note's content that is kept as it is."""

    __slots__ = ()


def lines_of(notes: Mapping[str, object]) -> str:
    return "\n".join(
        f"{topic}\t{content if isinstance(content, _Shown) else _short(content)}"
        for topic, content in notes.items()
    )


def device_note(name: object) -> dict[str, object]:
    """Return the note that names the device which an entry is for."""
    return {"device": _shown(name)}


def option_notes(values: Mapping[str, object]) -> dict[str, object]:
    """Return a note for each option that is on. The one with no name says that they are listed."""
    given = [(name, value) for name, value in sorted(values.items()) if value]
    notes = {f"option {_shown(name)}": _shown(value) for name, value in given[:_MOST_OPTIONS]}
    return {"option ": _Shown("listed"), **notes}


def flag_notes(words: Iterable[object]) -> dict[str, object]:
    """Do the same for a compiler's command line. A macro's value may be data, so it is hashed."""
    values: dict[str, object] = {}
    for word in map(str, words):
        name, _, value = word.partition("=")
        is_macro = name.startswith(("-D", "--define")) or not name.startswith("-")
        values[name] = (f"#{_short(value)}" if is_macro else value) if value else "on"
    return option_notes(values)


def _shown(value: object) -> _Shown:
    text = str(value)
    is_plain = len(text) <= _LONGEST_SHOWN and _HARMLESS.fullmatch(text)
    return _Shown(text if is_plain else f"#{_short(text)}")


def _short(content: object) -> str:
    return hashlib.sha256(encode(str(content))).hexdigest()[:8]
