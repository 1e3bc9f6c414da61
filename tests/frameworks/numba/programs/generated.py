"""Runs generated programs: generated.py PROGRAMS.json NUMBER NUMBER.

Each program is called twice, with its state set to the first number and then to the second. The
output has both results of each, and how many of its two top functions were loaded.
"""

import json
import os
import sys
import types
from pathlib import Path

# Every program begins with this.
HEADER = """\
import ctypes, enum, functools, logging, math, operator, os, random, sys, types as pytypes
import numba, numba.parfors.parfor
import numpy as np
from numba import njit, stencil, types, vectorize
from numba.core import cgutils
from numba.core.typing import templates
from numba.experimental import jitclass, structref
from numba.extending import *
"""


def execute(module, source, number):
    text = source.replace("$N", str(number)).replace("$ID", module.__name__)
    exec(compile(text, f"<generated {module.__name__}>", "exec"), vars(module))


def fresh_module(name, program, number):
    module = sys.modules[name] = types.ModuleType(name)
    execute(module, HEADER + program["setup"] + "\n" + program["change"], number)
    execute(module, program["way"] + "\n" + program["route"], number)
    return module


def call(module):
    top = module.make_top(cache=os.environ.get("JITSTASH_CACHE") == "marked")
    try:
        return repr(top(1.5)), top.stats.cache_hits.total()
    except Exception as error:
        return type(error).__name__, top.stats.cache_hits.total()


def run(name, program, first, second):
    module = fresh_module(name, program, first)
    before = call(module)
    if program["again"] == "all":
        module = fresh_module(name, program, second)
    else:  # Only the top function is new, and its callees keep what they have frozen.
        execute(module, program["change"] + "\n" + program["rebind"], second)
    after = call(module)
    execute(module, program["undo"], second)
    return [before[0], after[0]], before[1] + after[1]


if __name__ == "__main__":
    programs = json.loads(Path(sys.argv[1]).read_text())
    numbers = [int(word) for word in sys.argv[2:]]
    print(json.dumps([run(name, program, *numbers) for name, program in programs.items()]))
