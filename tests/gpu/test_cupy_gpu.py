"""CuPy on a real GPU."""

import subprocess

import pytest
from full_home import check_cupy_for_two_users_and_a_purge
from kernel_rigs import needs, printed, python_together
from rigs import PROJECT, PYTHON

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


@pytest.mark.root
def test_two_users_with_full_homes_share_one_tier_also_after_a_purge(site):
    assert "none" not in check_cupy_for_two_users_and_a_purge(site)
