"""Real Slurm and real MPI, with two nodes on this machine. strace shows who touches the tier."""

import os
import shutil

import pytest
from import_rigs import Packages
from rigs import CLIENT, JITSTASH, PREFIX, PYTHON

MPIEXEC = PREFIX / "bin/mpiexec"
PRELUDE = f"""
set -e
export JITSTASH_LOCAL_DIR='{{root}}/node-$SLURM_JOB_ID-$SLURMD_NODENAME'
PER_NODE="env JITSTASH_LOCAL_DIR=$JITSTASH_LOCAL_DIR"
J={JITSTASH} APP="{PYTHON} client.py"
"""
# Runs a command, and notes each call of its that names the tier.
WATCHED = 'strace -f -qq -e trace=%file -o "calls.${SLURM_PROCID:-$PMI_RANK}" "$@"'
needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")


def touches_tier(site, rank):
    return f'"{site.tier}' in (site.app / f"calls.{rank}").read_text()


@pytest.fixture
def slurm(site, in_slurm):
    site.write("client.py", CLIENT)
    site.write("watched", f"#!/bin/sh\nexec {WATCHED}").chmod(0o755)
    return lambda script: in_slurm(PRELUDE.format(root=site.root) + script)


def test_slurm_runs_either_order_cold_and_warm_and_a_cancelled_job_keeps_its_compiles(site, slurm):
    site.write("waits.py", CLIENT + "open('waiting', 'w'); import time; time.sleep(60)")
    result = slurm(f"""
        count() {{ grep -c "compiled: ." || true; }}
        for _ in cold warm; do srun -Q -N2 -n4 $J run -- $APP a | count; done
        for _ in cold warm; do
            $J run --local-dir login -- $PER_NODE srun -Q -N2 $APP b | count
        done
        srun -N2 $J run -- {PYTHON} waits.py c > /dev/null 2>&1 &
        until [ -e waiting ]; do sleep 0.1; done
        scancel --me; wait
        srun -Q -N2 $J run -- $APP c | count
    """)
    cold, warm, cold_outside, warm_outside, after_scancel = map(int, result.stdout.split())
    assert {cold, cold_outside} <= {1, 2}, "once for each node, unless the other has published"
    assert (warm, warm_outside, after_scancel, result.stderr) == (0, 0, 0, "")
    assert site.labels() == ["a", "b", "c"]


@needs_strace
def test_after_a_broadcast_the_other_nodes_leave_the_tier_alone(site, slurm):
    site.client("a", "b:3000000")
    agreed = (
        "from jitstash.adapters.common.store import store_for; print(store_for('lib').is_agreed)"
    )
    site.write("agreed.py", agreed)
    site.write("failing/sbcast", "#!/bin/sh\necho no route; exit 1").chmod(0o755)
    (site.root / "via").mkdir()
    result = slurm(f"""
        salloc -Q -N2 sh -ec "$J broadcast -v --via ../via
            srun ./watched $J run -- $APP a b:3000000
            srun $J run -- {PYTHON} agreed.py; srun $J run -- $APP new > /dev/null"
        salloc -Q -N2 sh -ec "PATH=failing:$PATH $J broadcast --via ../via
            srun $J run -- $APP a new
            srun $J run -- {PYTHON} agreed.py"
    """)
    assert result.stdout.split() == [
        *["compiled:"] * 2,
        *["True"] * 2,
        *["compiled:"] * 2,
        *["False"] * 2,
    ]
    sent, failed = result.stderr.splitlines()
    assert "sent 2 entries" in sent
    assert "failed (sbcast: no route)" in failed
    assert touches_tier(site, 0), "the first leaves a record"
    assert not touches_tier(site, 1)
    assert os.listdir(site.root / "via") == []


@needs_strace
def test_a_broadcast_brings_imports(site, slurm):
    packages = Packages(site)
    packages.install({"lib.py": "print('lib')"})
    packages.run("-c", "import lib")
    result = slurm(f"""
        export JITSTASH_IMPORTS=on PYTHONPATH={packages.path}
        salloc -Q -N2 sh -ec "$J broadcast --via .
            srun ./watched $J run -- {PYTHON} -c 'import lib'"
    """)
    assert (result.stdout, result.stderr) == ("lib\nlib\n", "")
    assert not touches_tier(site, 1)
    assert "__pycache__/lib." not in (site.app / "calls.1").read_text()


def test_broadcast_outside_an_allocation_says_so(site):
    assert "no Slurm allocation" in site.call(JITSTASH, "broadcast", status=125).stderr


def mpi(site, *command, more=""):
    """Four ranks on two nodes."""
    setup = f"export JITSTASH_LOCAL_DIR={site.root}/node-$((PMI_RANK / 2)); {more}\nexec {WATCHED}"
    return site.call(MPIEXEC, "-n", "4", "sh", "-c", setup, "sh", *command)


@needs_strace
@pytest.mark.parametrize("apart", [False, True], ids=["in the program", "as a launch before it"])
def test_after_a_preload_only_rank_0_has_touched_the_tier(site, apart):
    keys = ("a", f"large:{20 * 2**20}")
    site.client(*keys)
    preload = "import jitstash; assert jitstash.mpi.preload()\n"
    if apart:
        mpi(site, PYTHON, "-m", "jitstash.mpi")
        assert [touches_tier(site, rank) for rank in range(4)] == [True, False, False, False]
    result = mpi(
        site, JITSTASH, "run", "--", PYTHON, "-c", ("" if apart else preload) + CLIENT, *keys
    )
    assert (result.stdout.split(), result.stderr) == (["compiled:"] * 4, "")
    assert not any(touches_tier(site, rank) for rank in (2, 3))


@needs_strace
def test_a_preload_brings_imports(site):
    packages = Packages(site)
    packages.install({"lib.py": ""})
    packages.run("-c", "import lib")
    more = f"export JITSTASH_IMPORTS=on PYTHONPATH={packages.path}"
    for command in (("-m", "jitstash.mpi"), ("-c", "import lib")):
        assert mpi(site, JITSTASH, "run", "--", PYTHON, *command, more=more).stderr == ""
        assert not any(touches_tier(site, rank) for rank in (2, 3))
    assert "__pycache__/lib." not in (site.app / "calls.3").read_text()


@needs_strace
def test_a_node_that_cannot_receive_leaves_all_ranks_on_the_normal_path(site):
    site.client("a:100000")
    code = """
import jitstash.mpi, os, resource, signal
from mpi4py import MPI
from jitstash.adapters.common.store import store_for
if MPI.COMM_WORLD.rank == 2:
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))
assert not jitstash.mpi.preload() and not store_for("lib").is_agreed
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""
    result = mpi(site, JITSTASH, "run", "--", PYTHON, "-c", code + CLIENT, "a:100000")
    assert result.stdout.split() == ["compiled:"] * 4
    assert result.stderr.count("preload failed") == 1
