"""Runs a function on PyTensor's C back end."""

from outcome import Outcome, run, watch_builds


def check() -> Outcome:
    builds = watch_builds()
    import pytensor
    import pytensor.scalar

    x = pytensor.scalar.float64("x")
    function = pytensor.function([x], x * x + 1, mode=pytensor.compile.mode.Mode("c", None))
    return Outcome(pytensor.__version__, "CPU", float(function(9.0)), len(builds))


run("pytensor", check)
