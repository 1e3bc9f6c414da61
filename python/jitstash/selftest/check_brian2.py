"""Simulates a few neurons with Brian2's Cython target."""

from outcome import Outcome, run, watch_builds


def check() -> Outcome:
    builds = watch_builds()
    import brian2

    brian2.prefs.codegen.target = "cython"
    group = brian2.NeuronGroup(4, "dv/dt = (i - v) / ms : 1", method="euler")
    brian2.Network(group).run(1 * brian2.ms)
    return Outcome(
        brian2.__version__, "CPU", group.state("v").variable.get_value().tolist(), len(builds)
    )


run("brian2", check)
