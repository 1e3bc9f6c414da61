"""The main job on simulated nodes that share an NFS-like file system."""

import shutil
import threading
import time
from pathlib import Path

import pytest
from rigs import CLIENT as LIGHT_CLIENT
from rigs import JITSTASH, PYTHON, files_in, operations, packs_in

CHECKSUM = "016b22e806ce8cca"  # Stock Numba's, for 20 kernels, on any CPU.
# Faults strike the core, so a light client shows them as well as Numba does.
CLIENT = """
import jitstash, os, sys, time
cache = jitstash.Cache("lib")
values = [cache.get_or_compute(b"%d" % n, lambda: b"value %d" % n) for n in range(int(sys.argv[1]))]
if gate := os.environ.get("GATE"):
    open(f"{gate}/reached-{os.getpid()}", "w").close()
    while not os.path.exists(f"{gate}/open"):
        time.sleep(0.01)
print(values == [b"value %d" % n for n in range(len(values))])
sys.exit(3)
"""


def client(cluster, keys, **options):
    command = (JITSTASH, "run", "--", PYTHON, "-c", CLIENT, keys)
    return cluster.job(*command, **{"nodes": 2, "ranks": 2, "JITSTASH_TIMEOUT": 3} | options)


def per_node(report, value):
    nodes = range(len(report["nodes"]))
    return [sum(value(rank) for rank in report["ranks"] if rank["node"] == n) for n in nodes]


def compiles(report):
    assert report["ok"], report["ranks"]
    return per_node(report, lambda rank: rank["json"]["compiles"])


def warnings_of_unharmed(report):
    assert {(rank["exit"], rank["last_line"]) for rank in report["ranks"]} == {(3, "True")}
    assert report["strays_killed"] == 0
    return per_node(report, lambda rank: len(rank["stderr"].splitlines()))


def test_cold_then_warm_on_fresh_nodes(cluster):
    cold = cluster.numba_job(nodes=4, ranks=2)
    assert max(compiles(cold)) == 20
    assert len(packs_in(cluster.tier)) in (1, 2)
    assert max(operations(cold)) <= 50

    warm = cluster.numba_job(nodes=4, ranks=2)
    assert compiles(warm) == [0] * 4
    first, *others = operations(warm)
    assert first <= 30  # The first leaves a usage record.
    assert max(others) <= 12
    for report in (cold, warm):
        assert {(r["json"]["checksum"], r["stderr"]) for r in report["ranks"]} == {(CHECKSUM, "")}
        assert report["home"] == {"files": 0, "dirs": 0, "bytes": 0}


def test_warm_traffic_depends_on_neither_entries_nor_ranks(cluster):
    counts = set()
    for keys in (20, 200):
        shutil.rmtree(cluster.tier, ignore_errors=True)
        client(cluster, keys, nodes=1)
        for ranks in (1, 4):
            counts.add(operations(client(cluster, keys, ranks=ranks))[1])
    assert len(counts) == 1


def test_a_job_array_loses_nothing_and_leaves_few_files(cluster):
    keys = cluster.job_array(30)  # bench/scale.py runs 200.
    last = cluster.job(JITSTASH, "run", "--", PYTHON, "-c", LIGHT_CLIENT, *keys)
    assert last["ranks"][0]["last_line"] == "compiled:"
    assert len(packs_in(cluster.tier)) <= 10
    assert len(files_in(cluster.tier)) <= 20


def test_no_tier_is_touched_without_need(cluster):
    client(cluster, 2)
    assert operations(cluster.numba_job(KERNELS=1, JITSTASH_CACHE="none")) == [0]
    assert operations(cluster.numba_job(KERNELS=1, JITSTASH_SHARE="none")) == [0]
    assert operations(cluster.job(JITSTASH, "run", "--", PYTHON, "-c", "pass")) == [0]


def test_hits_come_from_the_read_only_tier_and_new_entries_go_to_the_next(cluster):
    cluster.numba_job(KERNELS=2, uid=0, flags=["--login"], JITSTASH_PATH="$COMMON/tier")
    (cluster.server / "common/tier").chmod(0o755)
    before = files_in(cluster.server / "common")

    both = {"KERNELS": 3, "JITSTASH_PATH": "$COMMON/tier:$SCRATCH/tier"}
    first = cluster.numba_job(**both)
    assert compiles(first) == [1]
    assert first["ranks"][0]["stderr"] == ""
    assert files_in(cluster.server / "common") == before
    assert compiles(cluster.numba_job(**both)) == [0]
    assert compiles(cluster.numba_job(KERNELS=3)) == [2]


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(
    "fault", ["erofs", "quota", "quota-close", "quota-files", "eio", "eio-data", "hang"]
)
def test_a_failing_tier_costs_one_warning_for_each_node(cluster, fault, warm):
    if warm:
        client(cluster, 2)
    before = files_in(cluster.tier)
    report = client(cluster, 4, faults=[f"{fault}:scratch"], flags=["--timeout", 60])
    # A node that finds another's claim does not try to write, and so has nothing to say.
    assert max(warnings_of_unharmed(report)) == 1
    assert files_in(cluster.tier) == before
    if fault == "hang":
        assert operations(report) == [1, 1], "one wait for each node, and no second one"


def test_a_damaged_tier_heals(cluster):
    client(cluster, 4)
    for pack in packs_in(cluster.tier):
        pack.write_bytes(pack.read_bytes()[:150])
    assert max(warnings_of_unharmed(client(cluster, 4))) == 1
    assert warnings_of_unharmed(client(cluster, 4)) == [0, 0]


@pytest.mark.parametrize("event", ["purge", "hang"])
def test_a_tier_may_vanish_or_hang_in_mid_run(cluster, event):
    client(cluster, 2)
    gate = Path(cluster.root, "gate")
    gate.mkdir()
    gate.chmod(0o777)

    def strike():
        while len(files_in(gate)) < 4:
            time.sleep(0.01)
        if event == "purge":
            shutil.rmtree(cluster.tier)
        else:
            cluster.set_faults("hang:scratch")
        (gate / "open").touch()

    threading.Thread(target=strike, daemon=True).start()
    report = client(cluster, 4, flags=["--timeout", 60], GATE=gate)
    assert warnings_of_unharmed(report) == ([0, 0] if event == "purge" else [1, 1])
    assert len(packs_in(cluster.tier)) == 1


def test_the_ranks_of_a_node_open_a_large_pack_once(cluster):
    client = (JITSTASH, "run", "--", PYTHON, "-c", LIGHT_CLIENT)
    assert cluster.job(*client, *(f"key{n}:3000000" for n in range(16)))["ok"]
    assert len(packs_in(cluster.tier)) == 1
    # Each rank wants an entry of its own, and stays until all have theirs.
    program = f"""import os, sys, time
sys.argv.append(f"key{{os.environ['SLURM_PROCID']}}:3000000")
{LIGHT_CLIENT}
os.mkdir(os.path.join(os.environ["TMPDIR"], "has " + sys.argv[1]))
while str(os.listdir(os.environ["TMPDIR"])).count("has ") < int(os.environ["SLURM_NTASKS"]):
    time.sleep(0.05)"""
    few, many = (cluster.job(*client[:-1], program, ranks=ranks) for ranks in (2, 12))
    assert [rank["stdout"] for rank in many["ranks"]] == ["compiled:\n"] * 12
    assert operations(many)[0] <= operations(few)[0] + 2
