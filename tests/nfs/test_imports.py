"""Imports from an environment that lies on Linux's NFS server."""

import os
import sysconfig

import pytest
from nfs_cluster import EXPORTED, SHARED
from rigs import PYTHON

PACKAGES = "numpy numpy.libs scipy scipy.libs"
PROGRAM = "import scipy.stats, scipy.signal; print(scipy.stats.norm.cdf(0))"


@pytest.mark.parametrize("nfs", ["4.2"], indirect=True)  # It takes minutes.
def test_a_warm_node_and_a_further_rank_make_fewer_requests(nfs):
    nfs.server.shell(f"""[ -d {EXPORTED}/site-packages ] && exit; mkdir {EXPORTED}/site-packages
        cd {sysconfig.get_path("purelib")}
        tar c --exclude tests {PACKAGES} | tar x -C {EXPORTED}/site-packages""")

    def counted(node, imports, ranks):
        nfs.mount(nfs.version)
        before, _ = nfs.requests()
        step = {"SLURM_JOB_ID": os.urandom(4).hex(), "SLURM_STEP_ID": 0}
        variables = step | {"PYTHONPATH": f"{SHARED}/site-packages", "JITSTASH_IMPORTS": imports}
        jobs = [
            nfs.start_job(node, "-c", PROGRAM, local=step["SLURM_JOB_ID"], **variables)
            for _ in range(ranks)
        ]
        for done in (job.result(900) for job in jobs):
            assert (done.returncode, done.stdout, done.stderr) == (0, "0.5\n", ""), done
        return nfs.requests()[0] - before

    cold = counted(0, "on", 1)
    off, on = ([counted(1, imports, ranks) for ranks in (1, 2)] for imports in ("off", "on"))
    print(f"requests for one rank and two: off {off}, on {on}, cold {cold}")
    assert on[0] < off[0] and 2 * (on[1] - on[0]) < off[1] - off[0]


def test_an_edit_on_another_node_shows_in_the_next_job_at_once(nfs):
    packages = f"{nfs.tier}-lib/site-packages"
    variables = {"PYTHONPATH": packages, "JITSTASH_IMPORTS": "on", "PYTHONDONTWRITEBYTECODE": 1}

    def change(script):
        done = nfs.start(0, "sh", "-ec", f"mkdir -p {packages}/lib; cd {packages}/lib; {script}")
        assert done.result(120).returncode == 0

    def imported():
        program = "import lib.bare, lib.compiled"
        return nfs.start_job(1, "-c", program, local="warm", **variables).result(300).stdout.split()

    write = "echo 'print({0})' | tee bare.py > compiled.py; touch -d @1000 *.py"
    compiling = f"; {PYTHON} -m py_compile compiled.py"
    change("touch __init__.py; " + write.format(1) + compiling)
    assert imported() == imported() == ["1", "1"]
    change(write.format(2) + compiling)
    assert imported() == ["2", "2"]
    change("mkdir bare; echo 'print(3)' > bare/__init__.py")
    assert imported() == ["3", "2"]
