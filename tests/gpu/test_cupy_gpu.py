"""CuPy on a real GPU."""

import subprocess
import tempfile

import pytest
from kernel_rigs import needs, printed, python_together
from rigs import JITSTASH, PROJECT, PYTHON, Cluster

pytestmark = needs("cupy")

PROGRAM = PROJECT / "tests/gpu/programs/cupy_kernels.py"
VALUE = sum(n * n + 1 for n in range(64))


@pytest.fixture(scope="module", autouse=True)
def gpu(tmp_path_factory):
    place = tmp_path_factory.mktemp("probe")
    probe = f"import os; os.environ['HOME'] = {str(place)!r}; import cupy; cupy.cuda.Device().use()"
    if subprocess.run([PYTHON, "-c", probe], capture_output=True, check=False).returncode != 0:
        pytest.skip("CuPy finds no GPU")


def test_kernels_compile_once_on_a_node_and_not_at_all_on_the_next(site):
    ranks = python_together(site, 3, PROGRAM)
    assert {rank["result"] for rank in ranks} == {VALUE}
    assert sum(rank["compiles"] for rank in ranks) == len(site.labels()) >= 3
    assert printed(site.python(PROGRAM)) == {"result": VALUE, "compiles": 0}


@pytest.mark.skipif(bool(Cluster.why_not()), reason=str(Cluster.why_not()))
def test_home_may_be_over_quota():
    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(root)
        command = (PYTHON, "-c", PROGRAM.read_text())
        assert not cluster.job(*command, faults=["quota:home"])["ok"]
        for is_cold in (True, False):
            report = cluster.job(JITSTASH, "run", "--", *command, faults=["quota:home"])
            assert report["ok"], report["ranks"]
            found = report["ranks"][0]["json"]
            assert (found["result"], found["compiles"] > 0) == (VALUE, is_cold)
