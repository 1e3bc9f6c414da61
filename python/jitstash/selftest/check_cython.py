"""Builds a function with cython.inline."""

from outcome import Outcome, run, watch_builds


def check() -> Outcome:
    builds = watch_builds()
    import Cython

    result = Cython.inline("return sum([n * n for n in range(count)])", count=9, quiet=True)
    return Outcome(Cython.__version__, "CPU", result, len(builds))


run("Cython", check)
