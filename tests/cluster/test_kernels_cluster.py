"""OpenCL and Dr.Jit jobs on simulated nodes that share an NFS-like file system."""

import shutil
import tempfile

import pytest
from kernel_rigs import llvm, needs, needs_pocl
from rigs import JITSTASH, PYTHON, Cluster, operations, programs_of

pytestmark = pytest.mark.usefixtures("cluster_support")

# The stock frameworks' checksums.
OPENCL = pytest.param("opencl_app.py", 3484989990, marks=[needs_pocl, needs("pyopencl")])
DRJIT = pytest.param("drjit_app.py", 4049385975, marks=needs("drjit"))


@pytest.mark.parametrize(("app", "checksum"), [OPENCL, DRJIT])
def test_fresh_nodes_are_warm_whatever_is_wrong_with_home(app, checksum):
    variables = llvm(15) if "drjit" in app else {}

    def job(nodes, ranks, *faults):
        command = (JITSTASH, "run", "--", PYTHON, cluster.shared / "common" / app)
        report = cluster.job(*command, nodes=nodes, ranks=ranks, faults=faults, **variables)
        assert report["ok"], report["ranks"]
        assert {rank["json"]["checksum"] for rank in report["ranks"]} == {checksum}
        assert not [rank["stderr"] for rank in report["ranks"] if "jitstash" in rank["stderr"]]
        assert report["home"] == {"files": 0, "dirs": 0, "bytes": 0}
        kinds = ("compiles", "program_builds", "invokers")
        work = sum(rank["json"].get(kind, 0) for rank in report["ranks"] for kind in kinds)
        return work, max(operations(report))

    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(root)
        shutil.copy(programs_of(app.removesuffix("_app.py")) / app, cluster.server / "common")
        # One rank: PoCL's log, and so the workload's count, misses a link that another rank won.
        assert job(1, 1, "erofs:home")[0] > 0
        work, most_operations = job(4, 2)
        assert work == 0
        assert most_operations <= 40
        assert job(1, 1, "quota:home", "no-lock")[0] == 0
