"""The promises, on Linux's NFS server. The client checks every value that it gets."""

import concurrent.futures
import json
import time

import pytest
from rigs import CLIENT, JITSTASH, PROJECT, PYTHON

ALICE, BOB = 1001, 1002
# With the word "wait", this client tells the test that it is there, and waits to be let go.
WAITING = (
    """
import os, sys, time
def words():
    for word in sys.argv[1:]:
        if word == "wait":
            open("/run/signals/waiting", "w").close()
            while not os.path.exists("/run/signals/go"):
                time.sleep(0.1)
        else:
            yield word
"""
    + CLIENT.replace("in sys.argv[1:]", "in words()")
    + "sys.exit(7)"
)


def outcome(job, status=0, warnings=0, within=300):
    """Return the keys that the job compiled."""
    done = job.result(within)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, warnings), done
    return done.stdout.split()[1:]


def compiled(nfs, node, *keys, warnings=0, **options):
    return outcome(nfs.start_job(node, "-c", CLIENT, *keys, **options), warnings=warnings)


def start_waiting(nfs, node, *words, **options):
    job = nfs.start_job(node, "-c", WAITING, *words, **options)
    nfs.nodes[node].shell("until [ -e /run/signals/waiting ]; do sleep 0.2; done")
    return job


def let_go(nfs, node):
    nfs.nodes[node].shell("touch /run/signals/go")


def files(nfs, pattern):
    return nfs.server.shell(f"find {nfs.on_server(nfs.tier)} -name '{pattern}'").split()


def labels(nfs, **options):
    [tier] = json.loads(nfs.tool(0, "ls", "--json", **options))["tiers"]
    return sorted(entry["label"] for entry in tier["entries"])


def test_a_warm_start_costs_few_requests_however_many_entries_and_ranks(nfs):
    for count, ranks in ((20, 1), (200, 4)):
        keys = [f"key{number}" for number in range(count)]
        nfs.new_tier()
        _, locks_before = nfs.requests()
        assert compiled(nfs, 0, *keys) == keys
        nfs.mount(nfs.version)
        before, _ = nfs.requests()
        step = {"SLURM_JOB_ID": count, "SLURM_STEP_ID": 0, "SLURM_NODEID": 1, "local": count * 1000}
        jobs = [nfs.start_job(1, "-c", CLIENT, *keys, **step) for _ in range(ranks)]
        assert [outcome(job) for job in jobs] == [[]] * ranks
        after, locks = nfs.requests()
        print(f"{count} entries, {ranks} ranks: {after - before} requests")
        assert (0 < after - before <= 30, locks) == (True, locks_before)


def test_a_node_sees_at_once_what_another_has_published_or_cleared(nfs):
    reading = {"JITSTASH_SHARE": "read"}
    # This client then remembers that there is no tier.
    assert compiled(nfs, 1, "a", **reading) == ["a"]
    for key in "ab":
        assert compiled(nfs, 0, key) == [key]
        assert compiled(nfs, 1, key, **reading) == []
    # It also remembers that a namespace is missing.
    assert compiled(nfs, 1, "c", SPACE="other", **reading) == ["c"]
    assert compiled(nfs, 0, "c", SPACE="other") == ["c"]
    assert compiled(nfs, 1, "c", SPACE="other", **reading) == []
    assert compiled(nfs, 1, "bad", local="warm") == ["bad"]
    nfs.tool(0, "clear", "--label", "bad")
    assert compiled(nfs, 1, "a", "bad", local="warm") == ["bad"]


def test_racing_publishers_lose_nothing(nfs):
    # The two nodes of one job have the same entries, and one of them writes.
    job = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_JOB_NUM_NODES": 2}
    waiting = [
        start_waiting(nfs, node, "common", "wait", SLURM_NODEID=node, **job) for node in (0, 1)
    ]
    for node in (0, 1):
        nfs.nodes[node].start("touch", "/run/signals/go")
    assert [outcome(one, status=7) for one in waiting] == [["common"]] * 2
    assert len(files(nfs, "*.pack")) == 1

    # These are enough for merges, which race too.
    keys = [f"key{number}" for number in range(18)]
    for start in range(0, len(keys), 6):
        jobs = [
            nfs.start_job(n % 2, "-c", CLIENT, "common", key)
            for n, key in enumerate(keys[start : start + 6])
        ]
        assert [outcome(one) for one in jobs] == [[key] for key in keys[start : start + 6]]
    assert compiled(nfs, 1, *keys) == []
    assert len(files(nfs, "*.pack")) < len(keys)
    assert json.loads(nfs.tool(0, "verify", "--json"))["damaged"] == []


def test_readers_beside_gc_compile_nothing(nfs):
    keys = ["first:300000"]
    compiled(nfs, 0, *keys)
    script = """while [ ! -e /run/signals/go ]; do
        n=$((n + 1)); "$0" run -- "$1" -c "$2" new$n > /dev/null; "$0" gc; done"""
    collecting = nfs.start(0, "sh", "-ec", script, JITSTASH, PYTHON, CLIENT)
    for _ in range(12):
        assert compiled(nfs, 1, *keys, JITSTASH_SHARE="read") == []
    let_go(nfs, 0)
    done = collecting.result(300)
    assert (done.returncode, done.stderr, done.stdout.count("removed") > 2) == (0, "", True), done


def test_two_users_share_a_tier_only_by_trust_and_root_is_squashed(nfs):
    nfs.tool(0, "init", nfs.tier, "--shared")
    trusting = {"JITSTASH_TRUST": f"user:{ALICE},user:{BOB}"}
    assert compiled(nfs, 0, "a") == ["a"]
    assert compiled(nfs, 1, "a", user=BOB, warnings=1, JITSTASH_SHARE="read") == ["a"]
    assert compiled(nfs, 1, "a", "b", user=BOB, **trusting) == ["b"]
    assert compiled(nfs, 0, "a", "b", **trusting) == []
    nfs.tool(1, "clear", nfs.tier, user=BOB)
    # The server takes root for nobody, whose packs no job would trust.
    assert compiled(nfs, 1, "c", user=0, warnings=1, **trusting) == ["c"]
    nfs.tool(0, "clear", nfs.tier, "--user", ALICE, user=0, status=125)
    assert labels(nfs, **trusting) == ["a"]


@pytest.mark.parametrize("what", ["", "/v1/*/*/*"], ids=["all", "files"])
def test_a_purged_tier_fills_again_from_a_warm_node(nfs, what):
    assert compiled(nfs, 0, "a", local="warm") == ["a"]
    assert compiled(nfs, 1, "a") == []
    nfs.server.shell(f"rm -r {nfs.on_server(nfs.tier)}{what}")
    assert compiled(nfs, 0, "a", local="warm") == []
    assert compiled(nfs, 1, "a", "b") == ["b"]
    assert labels(nfs) == ["a", "b"]


def test_a_full_quota_costs_one_warning_and_leaves_no_damage(nfs):
    user = 1100 + len(nfs.version)
    assert compiled(nfs, 0, "small", user=user) == ["small"]
    nfs.server.shell(f"setquota -u {user} 0 200 0 0 /dev/vda")
    job = nfs.start_job(0, "-c", CLIENT, "small", "big:1000000", user=user, local="warm")
    assert outcome(job, warnings=1) == ["big"]
    assert "quota" in job.result().stderr
    assert (labels(nfs, user=user), files(nfs, "*.tmp")) == (["small"], [])
    nfs.server.shell(f"setquota -u {user} 0 0 0 0 /dev/vda")
    compiled(nfs, 0, "small", user=user, local="warm")
    assert compiled(nfs, 1, "small", "big:1000000", user=user) == []


@pytest.mark.parametrize("change", ["merged", "purged", "restarted"])
def test_a_pack_that_goes_stale_while_it_is_open(nfs, change):
    keys = [f"key{number}:9000000" for number in range(4)]
    compiled(nfs, 0, *keys)
    nfs.tool(0, "gc")
    reader = start_waiting(nfs, 1, keys[0], "wait", *keys[1:], JITSTASH_SHARE="read")
    if change == "merged":
        compiled(nfs, 0, "more")
        nfs.tool(0, "gc")
    elif change == "purged":
        nfs.server.shell(f"rm -r {nfs.on_server(nfs.tier)}")
    else:
        nfs.restart_server()
    let_go(nfs, 1)
    # Version 4's server keeps a deleted file while it is open.
    is_lost = change == "purged" and nfs.version == "3"
    assert outcome(reader, status=7) == (["key1", "key2", "key3"] if is_lost else [])


def test_a_job_gets_through_a_short_outage(nfs):
    compiled(nfs, 0, "a")
    with nfs.server_frozen():
        job = nfs.start_job(1, "-c", CLIENT, "a", "b")
        time.sleep(10)
    assert outcome(job) == ["b"]
    assert labels(nfs) == ["a", "b"]


@pytest.mark.parametrize("when", ["at the start", "before a read", "before the publish"])
def test_a_job_whose_server_never_answers_ends_with_its_status(nfs, when):
    short = {"JITSTASH_TIMEOUT": 8, "local": "warm"}
    keys = [f"key{number}:9000000" for number in range(4)] if when == "before a read" else ["a"]
    compiled(nfs, 0, *keys)
    nfs.tool(0, "gc")
    words = {
        "at the start": ["wait", "new"],
        "before a read": [keys[0], "wait", keys[-1], "new"],
        "before the publish": [keys[0], "new", "wait"],
    }[when]
    job = start_waiting(nfs, 1, *words, **short)
    with nfs.server_frozen():
        let_go(nfs, 1)
        assert outcome(job, status=7, warnings=1, within=40)[-1] == "new"
    # The next job on that node publishes what was left.
    assert compiled(nfs, 1, "new", local="warm") == []
    assert compiled(nfs, 0, "new") == []


def test_a_server_that_stops_in_the_middle_of_a_publish(nfs):
    job = start_waiting(nfs, 1, "big:30000000", "wait", JITSTASH_TIMEOUT=15)
    writing = nfs.server.start(
        "sh", "-c", f"until find {nfs.on_server(nfs.tier)} -name '*.tmp' | grep -q .; do :; done"
    )
    let_go(nfs, 1)
    writing.result(60)
    with nfs.server_frozen():
        assert outcome(job, status=7, warnings=1, within=45) == ["big"]
    assert json.loads(nfs.tool(0, "verify", "--json"))["damaged"] == []
    compiled(nfs, 0, "big:30000000")


def test_a_launcher_with_no_deadline_fails_this_rig(nfs):
    broken = PROJECT / "build/nfs/broken/bin/jitstash"
    job = start_waiting(nfs, 1, "new", "wait", launcher=broken, JITSTASH_TIMEOUT=2)
    with nfs.server_frozen(), pytest.raises(concurrent.futures.TimeoutError):
        let_go(nfs, 1)
        job.result(20)
    assert job.result(60).returncode == 7
