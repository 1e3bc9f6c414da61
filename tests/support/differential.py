"""Compares a framework under jitstash with the same framework on an empty cache.

A channel is one way for a number N to reach a compile, mostly one that the framework's own key
misses. It is a set of files, in which `@N` stands for the number and `@E` for a seeded expression
in `x`. A series of jobs changes the numbers, on fresh nodes and on one that was used before.
"""

import os
import random
import shutil
import textwrap

import pytest
from kernel_rigs import printed
from rigs import PYTHON, programs_of

# `make test-keys` sets it, and so gets every channel with that many seeds.
_MANY = int(os.environ.get("DIFFERENTIAL_SEEDS", 0))
seeds = pytest.mark.parametrize("seed", range(_MANY or 1))


def _expression(chance):
    text = "x"
    for _ in range(chance.randint(1, 3)):
        text = f"({text} {chance.choice('+*')} {chance.choice(['x', chance.randint(2, 9)])})"
    return text


def compare(
    site, seed, *, modules, caches, channels, common=None, unshared=(), quick=None, env=None
):
    """The `unshared` channels may be compiled every time. CI runs the first `quick` channels."""
    chance = random.Random(seed)
    names = list(channels)[: None if _MANY else quick]
    expression = _expression(chance)
    pairs = {name: chance.sample(range(2, 10), 2) for name in names}
    scratch = site.root / "tmp"
    scratch.mkdir()
    env = {"TMPDIR": scratch} | (env or {})

    def job(sides, run, **options):
        for name, side in sides.items():
            shutil.rmtree(site.app / name, ignore_errors=True)
            files = channels[name]
            files = (common or {}) | ({"case.py": files} if isinstance(files, str) else files)
            for file, text in files.items():
                text = textwrap.dedent(text).replace("@N", str(pairs[name][side]))
                site.write(
                    f"{name}/{file.replace('@N', str(pairs[name][side]))}",
                    text.replace("@E", expression),
                )
        result = run(
            programs_of("common") / "run_cases.py", modules, *sides, timeout=1500, **options
        )
        return dict(zip(sides, printed(result), strict=True)), result

    def stock(*words, **options):
        empty = {"HOME": scratch, "EMPTY_CACHES": caches}
        return site.call(PYTHON, *words, env=env | empty, **options)

    right = [job(dict.fromkeys(names, side), stock)[0] for side in (0, 1)]
    assert [name for name in names if right[0][name] == right[1][name]] == [], "N has no effect"

    def check(sides, node=None):
        found, result = job(sides, site.python, env=env, node=node)
        wanted = {name: right[side][name] for name, side in sides.items()}
        assert found == wanted, {name: found[name] for name in sides if found[name] != wanted[name]}
        assert result.report["warnings"] == []
        return result.report

    check(dict.fromkeys(names, 0), node="used")
    check(dict.fromkeys(names, 1), node=chance.choice(["used", None]))
    if _MANY:
        check({name: chance.randrange(2) for name in names}, node="used")
    if shared := {name: chance.randrange(2) for name in names if name not in unshared}:
        warm = check(shared)
        assert warm["compiled"] == [], warm["compiled"]
        assert warm["hits"] >= len(shared)
