"""Imports a .pyx file."""

import importlib

from outcome import Outcome, run, watch_builds


def check() -> Outcome:
    builds = watch_builds()
    import Cython
    import pyximport

    pyximport.install(language_level=3)
    result = importlib.import_module("pyximport_module").triple(14)
    return Outcome(Cython.__version__, "CPU", result, len(builds))


run("pyximport", check)
