"""What the tests of Triton, JAX and PyTorch share."""

import importlib.util
import json
import shutil
import socket
import tempfile

import pytest
from rigs import JITSTASH, PROJECT, PYTHON, Cluster, files_in, operations

PROGRAMS = PROJECT / "tests/programs"
# Put before a program, it makes the adapters see another processor.
ON_ANOTHER_CPU = """
import jitstash.adapters.ml, re
described = open("/proc/cpuinfo").read()
open("cpuinfo", "w").write(re.sub("(flags|Features).*", lambda line: line[0] + " new", described))
jitstash.adapters.ml._CPUINFO = "cpuinfo"
"""
# Gloo and torchrun look up the host's name, which a simulated node has in no table.
_AS_LOCALHOST = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh")

needs_cluster = pytest.mark.skipif(bool(Cluster.why_not()), reason=str(Cluster.why_not()))


def needs(package):
    missing = importlib.util.find_spec(package) is None
    return pytest.mark.skipif(missing, reason=f"{package} is not installed")


def needs_gpu():
    missing = not (shutil.which("nvidia-smi") or shutil.which("rocm-smi"))
    return pytest.mark.skipif(missing, reason="there is no GPU: no nvidia-smi or rocm-smi")


def printed(result):
    return json.loads(result.stdout.splitlines()[-1])


def reasons(result):
    return [entry["uncacheable"] for entry in result.report["compiled"] if entry["uncacheable"]]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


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
        published = files_in(cluster.tier / "v1")
        elsewhere = {"JITSTASH_LOCAL_DIR": cluster.root / "local/elsewhere"}
        warm = cluster.job(*command, nodes=2, **variables | elsewhere)
        print("Metadata operations of the warm nodes:", operations(warm))
        assert max(operations(warm)) <= 30
        assert [rank["stderr"] for rank in warm["ranks"] if "jitstash:" in rank["stderr"]] == []
        assert {*files_in(cluster.tier / "v1")} >= {*published} != set()
        return cold, outputs(warm)


def cold_warm_and_failing(command, **variables):
    """Return the outputs of three jobs on two nodes. In the last, one node's tier fails."""
    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(root)

        def job(*faults):
            words = (*_AS_LOCALHOST, JITSTASH, "run", "--", *command(free_port()))
            return outputs(cluster.job(*words, nodes=2, uid=0, faults=faults, **variables))

        return job(), job(), job("eio:scratch@1")
