"""DOLFINx and Devito on two nodes of two ranks, which share no directory but the tier."""

import json
import os
import shutil

import pytest
from build_rigs import environment
from rigs import JITSTASH, programs_of

pytestmark = [pytest.mark.large, pytest.mark.root]

# Each node has a directory of its own at one path, so no path of a rank's leads to another node.
ON_NODE = 'mount --bind "node-$((PMI_RANK / 2))" local && exec "$@"'


@pytest.mark.parametrize(
    ("packages", "program"), [("dolfinx", "dolfinx_beam.py"), ("compilers", "devito_heat.py")]
)
def test_cold_warm_and_half_warm_jobs_give_stocks_result(site, packages, program):
    programs = environment(packages) / "bin"
    command = (programs / "python", programs_of("builds") / program)
    local = site.app / "local"
    local.mkdir()
    variables = dict.fromkeys(("HOME", "TMPDIR", "JITSTASH_LOCAL_DIR"), local)
    variables["PATH"] = f"{programs}:{os.environ['PATH']}"
    stock = site.call(programs / "mpiexec", "-n", 4, *command, env=variables).stdout
    assert len(stock.splitlines()) == 4

    def compiles(fresh, share):
        """Return how much each node has compiled."""
        for node in fresh:
            shutil.rmtree(site.app / f"node-{node}", ignore_errors=True)
            (site.app / f"node-{node}").mkdir()
        result = site.call(
            *(programs / "mpiexec", "-n", 4, "unshare", "--mount", "sh", "-c", ON_NODE, "-"),
            *(JITSTASH, "run", "--share", share, "--report", "rank-%r", "--", *command),
            env=variables,
        )
        assert (result.stdout, result.stderr) == (stock, "")
        reports = [json.loads((site.app / f"rank-{rank}").read_text()) for rank in range(4)]
        assert [report["uncacheable"] for report in reports] == [0] * 4
        return [sum(report["compiles"] for report in reports[at : at + 2]) for at in (0, 2)]

    cold = compiles([0, 1], "none")
    assert cold[0] == cold[1] > 0
    assert compiles([0], "none") == [cold[0], 0]
    assert compiles([1], "none") == [0, cold[0]]
    assert compiles([0, 1], "readwrite") == cold
    assert compiles([0, 1], "readwrite") == [0, 0]
    assert not [*site.app.glob("node-*/.cache/fenics")]
