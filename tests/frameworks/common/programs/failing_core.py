"""Runs a program while calls into jitstash's core raise.

Usage: failing_core.py PATTERN PROGRAM [ARGUMENT...]

A call is named by its function and by the lines of jitstash that lead to it. Those that match the
regular expression raise. The names of all calls go to the file `calls`, and of those that raised to
`raised`.
"""

import os
import re
import runpy
import sys

from jitstash import _core

PACKAGE = os.path.dirname(_core.__file__) + os.sep
pattern = re.compile(sys.argv.pop(1))


def name_of(function):
    places, frame = [], sys._getframe(2)
    while frame and len(places) < 4:
        if frame.f_code.co_filename.startswith(PACKAGE):
            places.append(f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}")
        frame = frame.f_back
    return " ".join([function, *places])


def note(file, name):
    with open(file, "a") as names:
        print(name, file=names)


def failing(function, real):
    def call(*arguments):
        note("calls", name := name_of(function))
        if pattern.fullmatch(name):
            note("raised", name)
            raise MemoryError(name)
        return real(*arguments)

    return call


for function, real in [*vars(_core).items()]:
    if callable(real) and not function.startswith("_"):
        setattr(_core, function, failing(function, real))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
