"""Edits a tree of modules at random, and prints what its imports then give.

Usage: tree_edits.py ROOT SEED EDITS ROUNDS

A round makes EDITS edits and imports each name. Equal trees and seeds give equal edits and times.
"""

import importlib
import os
import py_compile
import random
import shutil
import sys
import time
from pathlib import Path

root, seed, edits, rounds = Path(sys.argv[1]), *map(int, sys.argv[2:])
chance = random.Random(seed)
PLACES = [root / name / "site-packages" for name in "xy"]
NAMES = ["a", "b", "a.a", "a.b", "b.a", "a.a.a"]


def write(path, keep_time):
    # All sources have one size, and there are few times, so that a .pyc often seems to be valid.
    seconds = path.stat().st_mtime if keep_time and path.exists() else 10**9 + chance.randrange(3)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"VALUE = {chance.randrange(100, 1000)}, __debug__")
    os.utime(path, (seconds, seconds))


def edit():
    stem = chance.choice(PLACES).joinpath(*chance.choice(NAMES).split("."))
    source = chance.choice([stem.with_suffix(".py"), stem / "__init__.py"])
    kinds = ["write"] * 4 + ["keep time"] * 3 + ["compile"] * 3
    kind = chance.choice([*kinds, "delete", "clean", "remove", "sourceless", "link", "move"])
    mode = chance.choice([*py_compile.PycInvalidationMode])
    other = chance.choice(PLACES) / chance.choice("ab")
    if kind in ("write", "keep time") or not source.exists():
        write(source, kind == "keep time")
    elif kind == "compile":
        py_compile.compile(source, invalidation_mode=mode)
    elif kind == "sourceless":
        py_compile.compile(source, source.with_suffix(".pyc"))
        source.unlink()
    elif kind == "delete":
        source.unlink()
    elif kind == "link":
        write(target := root / f"target{chance.randrange(2)}.py", True)
        source.unlink()
        source.symlink_to(target)
    elif kind == "move" and stem.is_dir() and not other.exists():
        stem.rename(other)
    else:
        shutil.rmtree(stem if kind == "remove" else source.parent / "__pycache__", True)


def describe(name):
    try:
        if name in sys.modules and chance.random() < 0.3:
            importlib.reload(sys.modules[name])
        elif chance.random() < 0.7:
            sys.modules.pop(name, None)
        module = importlib.import_module(name)
    except (ImportError, OSError, KeyError, AttributeError) as error:
        return repr(error)
    path = [*getattr(module, "__path__", ())]
    return getattr(module, "VALUE", None), module.__file__, path, type(module.__loader__).__name__


for place in PLACES:
    place.mkdir(parents=True, exist_ok=True)
sys.path[:0] = map(str, chance.sample(PLACES, 2))
for _ in range(rounds):
    for _ in range(edits):
        edit()
    time.sleep(0.025)  # Else even Python's own result would depend on the clock's tick.
    if chance.random() < 0.2:
        importlib.invalidate_caches()
    for name in chance.sample(NAMES, 5):
        print(name, str(describe(name)).replace(str(root), ""))
    time.sleep(0.005)
