"""Runs one framework's check, and writes its outcome to the file that `jitstash selftest` names.

A check is a script in this directory, which the framework's declaration names under `self_test`. It
uses the framework as any program does, and counts compiles without asking jitstash. Its result must
be exact, since it is compared between runs.
"""

import hashlib
import importlib.util
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    version: str
    device: str
    result: object
    compiles: int | None  # It is None for a cache that holds no code.


class Unusable(Exception):
    """The framework is installed, but cannot run here. The message says why."""


def count_calls(owner: Any, name: str, calls: list[Any]) -> None:
    """Make the function append its arguments to `calls`."""
    stock = getattr(owner, name)

    def counted(*arguments: Any, **named: Any) -> Any:
        calls.append(arguments)
        return stock(*arguments, **named)

    setattr(owner, name, counted)


def watch_builds() -> list[list[str]]:
    """Return a list that gets each command which compiles or links, from now on."""
    builds: list[list[str]] = []

    def watch(event: str, given: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":
            words = " ".join(map(str, given[1])).split()
            if "-c" in words[2:] or "-shared" in words or words[:2] == ["ninja", "-v"]:
                builds.append(words)

    sys.addaudithook(watch)
    return builds


def run(module: str, check: Callable[[], Outcome]) -> None:
    found: dict[str, object]
    try:
        if importlib.util.find_spec(module) is None:
            raise Unusable("not installed")
        outcome = check()
        digest = hashlib.sha256(repr(outcome.result).encode()).hexdigest()
        found = outcome._replace(result=digest)._asdict()
    except Unusable as reason:
        found = {"error": str(reason)}
    except Exception as error:
        found = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
    Path(sys.argv[1]).write_text(json.dumps(found))
