"""Moves what jitstash 0.1 stored for a program's own pytools dictionaries to where pytools looks.

Run it with the program's Python and from its directory, so that the values can be unpickled:

    python -m jitstash.recover_pytools
"""

from __future__ import annotations

import argparse
import ast
import collections
import pickle
import re
import sys
import warnings
from typing import Any

from . import _core

_CACHES = re.compile(
    r"pyopencl-(invoker|generated-scan-kernel)-cache-v"
    r"|loopy-(typed-and-scheduled|invoker|schedule|code-gen|preprocess|memoize)-cache-"
)
_CLEARED = "cleared"

_Entries = dict[str, bytes]  # These are pickled pairs, by the hash of the key.


def _dictionaries() -> dict[tuple[str, tuple[Any, ...]], _Entries]:
    """Return what each dictionary held since its last clear(), by its name and Python's version."""
    generations: dict[Any, dict[int, _Entries]] = collections.defaultdict(dict)
    for key, value in _core.pytools_data():
        identifier, notes, generation, digest = ast.literal_eval(key.decode())
        if not _CACHES.match(identifier):
            generations[identifier, notes["version"]].setdefault(generation, {})[digest] = value
    found = {}
    for name, entries in generations.items():
        # Eviction may have taken the mark of an earlier clear(), so the latest one counts.
        newest = entries[max(entries)]
        found[name] = {} if _CLEARED in newest else newest
    return {name: entries for name, entries in sorted(found.items()) if entries}


def _restore(identifier: str, entries: _Entries, *, dry_run: bool) -> tuple[str, bool]:
    """Return what happened, and whether pytools now has every entry."""
    if dry_run:
        return f"{len(entries)} to restore", True
    from pytools.persistent_dict import WriteOncePersistentDict

    # The program's own key builder is not known, but its hashes are.
    hashes: list[str] = []
    key_builder: Any = lambda _: hashes[-1]  # noqa: E731
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Newer versions say that they sync by default.
        dictionary: Any = WriteOncePersistentDict(identifier, key_builder)
    counts: collections.Counter[str] = collections.Counter()
    for digest, entry in entries.items():
        hashes[:] = [digest]
        counts[_restore_one(dictionary, entry)] += 1
    told = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return f"{told} in {dictionary.container_dir}", counts.keys() <= {"restored", "already there"}


def _restore_one(dictionary: Any, entry: bytes) -> str:
    try:
        key, value = pickle.loads(entry)
    except Exception as error:
        return f"not restored ({error}; run this where the program's modules can be imported)"
    try:
        present = dictionary.fetch(key)
    except KeyError:
        dictionary.store(key, value)
        return "restored"
    if pickle.dumps(present) == pickle.dumps(value):
        return "already there"
    return "not restored (the key has another value now; clear the dictionary to get this one)"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m jitstash.recover_pytools",
        description="Copy the pytools dictionaries that jitstash 0.1 kept in the tiers of "
        "JITSTASH_PATH and on this node back to pytools' own directory. It removes nothing.",
    )
    parser.add_argument("--dry-run", action="store_true", help="only list the dictionaries")
    dry_run = parser.parse_args().dry_run
    try:
        dictionaries = _dictionaries()
    except (RuntimeError, ValueError) as error:
        sys.exit(f"jitstash: {error}. Nothing was restored.")
    is_complete = True
    for (identifier, python), entries in dictionaries.items():
        if python == sys.version_info[:]:
            outcome, is_whole = _restore(identifier, entries, dry_run=dry_run)
        else:  # pytools has a file for each version of Python.
            version = ".".join(map(str, python[:3]))
            outcome, is_whole = (
                f"{len(entries)} not restored; run this with Python {version}",
                False,
            )
        print(f"{identifier!r}: {outcome}")
        is_complete &= is_whole
    if not dictionaries:
        print("There is no such dictionary in the tiers of JITSTASH_PATH, or on this node.")
    return 0 if is_complete else 1


if __name__ == "__main__":
    sys.exit(main())
