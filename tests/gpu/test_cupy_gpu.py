"""CuPy on a real GPU."""

import subprocess
import tempfile

import pytest
from kernel_rigs import needs, printed, python_together
from rigs import JITSTASH, PYTHON, Cluster

pytestmark = needs("cupy")

PROGRAM = """
import json
import cupy
from cupy.cuda import compiler

compiles = []
stock = compiler._NVRTCProgram.compile

def counted(program, *args, **kwargs):
    if program.src.strip():
        compiles.append(program.name)
    return stock(program, *args, **kwargs)

compiler._NVRTCProgram.compile = counted

x = cupy.arange(64, dtype=cupy.int32)
squares = cupy.ElementwiseKernel("int32 x", "int32 y", "y = x * x", "squares")(x)
source = 'extern "C" __global__ void add_one(int* x) { x[threadIdx.x] += 1; }'
cupy.RawKernel(source, "add_one")((1,), (64,), (squares,))
total = cupy.ReductionKernel("int32 x", "int64 y", "x", "a + b", "y = a", "0", "total")(squares)
print(json.dumps({"value": int(total), "compiles": len(compiles)}))
"""
VALUE = sum(n * n + 1 for n in range(64))


@pytest.fixture(scope="module", autouse=True)
def gpu(tmp_path_factory):
    place = tmp_path_factory.mktemp("probe")
    probe = f"import os; os.environ['HOME'] = {str(place)!r}; import cupy; cupy.cuda.Device().use()"
    if subprocess.run([PYTHON, "-c", probe], capture_output=True, check=False).returncode != 0:
        pytest.skip("CuPy finds no GPU")


def test_kernels_compile_once_on_a_node_and_not_at_all_on_the_next(site):
    program = site.write("app.py", PROGRAM)
    ranks = python_together(site, 3, program)
    assert {rank["value"] for rank in ranks} == {VALUE}
    assert sum(rank["compiles"] for rank in ranks) == len(site.labels()) >= 3
    assert printed(site.python(program)) == {"value": VALUE, "compiles": 0}


@pytest.mark.skipif(bool(Cluster.why_not()), reason=str(Cluster.why_not()))
def test_home_may_be_over_quota():
    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(root)
        command = (PYTHON, "-c", PROGRAM)
        assert not cluster.job(*command, faults=["quota:home"])["ok"]
        for is_cold in (True, False):
            report = cluster.job(JITSTASH, "run", "--", *command, faults=["quota:home"])
            assert report["ok"], report["ranks"]
            found = report["ranks"][0]["json"]
            assert (found["value"], found["compiles"] > 0) == (VALUE, is_cold)
