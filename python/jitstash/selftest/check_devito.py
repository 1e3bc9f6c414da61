"""Runs a stencil with Devito."""

from outcome import Outcome, run, watch_builds


def check() -> Outcome:
    builds = watch_builds()
    import devito

    u = devito.TimeFunction(name="u", grid=devito.Grid(shape=(8,)))
    devito.Operator(devito.Eq(u.forward, 2 * u + 1))(time_M=3)
    return Outcome(devito.__version__, "CPU", u.data.tolist(), len(builds))


run("devito", check)
