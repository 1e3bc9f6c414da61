"""What the tests of Triton, JAX and PyTorch share."""

import glob
import json
import socket
import tempfile

import pytest
from rigs import JITSTASH, PYTHON, Cluster, operations

# Put before a program, it makes the adapters see another processor.
ON_ANOTHER_CPU = "import jitstash._core; jitstash._core.cpu_identity = 'another'\n"
# The program is then an MPI job of one rank, which agrees with itself.
AFTER_PRELOAD = "import jitstash.mpi; assert jitstash.mpi.preload()\n"
# Gloo and torchrun look up the host's name, which a simulated node has in no table.
_AS_LOCALHOST = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh")

needs_cluster = pytest.mark.usefixtures("cluster_support")


def require_gpus(site, counting, least=1):
    """Skip unless the program `counting` prints that its framework can use so many GPUs."""
    if not (glob.glob("/dev/nvidia[0-9]*") or glob.glob("/dev/kfd")):
        pytest.skip("there is no GPU: no /dev/nvidia0 or /dev/kfd")
    found = site.python("-c", counting, status=None)
    if found.returncode != 0 or int(found.stdout) < least:
        pytest.skip(f"it needs {least} GPUs, and found: {found.stdout or found.stderr[-200:]}")


def reasons(result):
    return [entry["uncacheable"] for entry in result.report["compiled"] if entry["uncacheable"]]


def explained(site):
    """Return the reason for each compile of the last job."""
    answer = _ask(site, "explain")
    return {entry["label"]: entry["reason"] for entry in answer["compiled"]}


def hits_in_stats(site, framework):
    return _ask(site, "stats")["frameworks"][framework]["hits"]


def _ask(site, command):
    return json.loads(site.call(JITSTASH, command, "--json").stdout)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def two_processes(site, *command, **variables):
    """Run two ranks, on a fresh node each, and return the stdout and stderr of each."""
    words = (JITSTASH, "run", "--", PYTHON, *command, free_port())
    ranks = [site.start(*words, env=variables | {"SLURM_PROCID": rank}) for rank in range(2)]
    try:
        results = [rank.communicate(timeout=300) for rank in ranks]
    finally:
        for rank in ranks:
            rank.terminate()
    assert [rank.returncode for rank in ranks] == [0, 0], results
    return [(json.loads(out.splitlines()[-1]), err) for out, err in results]


def outputs(report):
    assert report["ok"], [rank["stderr"][-3000:] for rank in report["ranks"]]
    assert not any(report["home"].values())
    return [rank["json"] for rank in report["ranks"]]


def cold_then_warm_on_fresh_nodes(program, **variables):
    """Return the output of a cold node, and those of two warm ones with another directory."""
    with tempfile.TemporaryDirectory() as root:  # Not pytest's, which other users cannot enter.
        cluster = Cluster(root)
        command = (JITSTASH, "run", "--", PYTHON, program)
        [cold] = outputs(cluster.job(*command, **variables))
        published = sorted(cluster.tier.rglob("*.pack"))
        elsewhere = {"JITSTASH_LOCAL_DIR": cluster.root / "local/elsewhere"}
        warm = cluster.job(*command, nodes=2, **variables | elsewhere)
        print("Metadata operations of the warm nodes:", operations(warm))
        assert max(operations(warm)) <= 30
        assert [rank["stderr"] for rank in warm["ranks"] if "jitstash:" in rank["stderr"]] == []
        assert sorted(cluster.tier.rglob("*.pack")) == published != []
        return cold, outputs(warm)


def cold_warm_and_failing(command, **variables):
    """Return the outputs of three jobs on two nodes. In the last, one node's tier fails."""
    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(root)

        def job(*faults):
            words = (*_AS_LOCALHOST, JITSTASH, "run", "--", *command(free_port()))
            return outputs(cluster.job(*words, nodes=2, uid=0, faults=faults, **variables))

        return job(), job(), job("eio:scratch@1")
