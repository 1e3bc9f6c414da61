"""The last release and this code share a tier and a node. `make test-upgrade` runs this file."""

import concurrent.futures
import json
import random
import time

import pytest
from rigs import CLIENT, JITSTASH, PROJECT, PYTHON

pytestmark = pytest.mark.large

OLD = PROJECT / "build/old-release/venv/bin"
BOTH = {"old": (OLD / "jitstash", OLD / "python"), "new": (JITSTASH, PYTHON)}
EITHER_FIRST = pytest.mark.parametrize(("one", "other"), [("old", "new"), ("new", "old")])


def job(site, release, *keys, **options):
    """Return the keys that it compiled. It checks every value, and must give no warning."""
    jitstash, python = BOTH[release]
    done = site.call(jitstash, "run", "--", python, "-c", CLIENT, *keys, **options)
    assert done.stderr == ""
    return done.stdout.split()[1:]


def tool(site, release, *words, **options):
    return json.loads(site.call(BOTH[release][0], *words, "--json", **options).stdout)


def test_they_are_two_releases(site):
    assert len({site.call(jitstash, "--version").stdout for jitstash, _ in BOTH.values()}) == 2


@EITHER_FIRST
def test_each_reads_the_others_packs_records_and_node(site, one, other):
    keys = ["a", "b:5000000", "c:40000000"]
    assert job(site, one, *keys, node="common") == ["a", "b", "c"]
    for node in ("common", "fresh"):
        assert job(site, other, *keys, node=node) == []
    assert len([*site.root.glob("node-common/*/*")]) == 1
    for release in BOTH:
        verified, stats = tool(site, release, "verify", site.tier), tool(site, release, "stats")
        assert (verified["entries"], verified["damaged"], verified["skipped"]) == (3, [], [])
        assert (stats["jobs"], stats["hits"], stats["compiles"], stats["skipped"]) == (3, 6, 3, [])


@EITHER_FIRST
def test_each_publishes_what_the_other_left_on_the_node(site, one, other):
    killed = CLIENT + "sys.stdout.flush(); os._exit(0)"
    site.call(BOTH[one][1], "-c", killed, "left", node="common")
    assert not site.packs()
    assert job(site, other, "own", node="common") == ["own"]
    assert site.labels() == ["left", "own"]


@EITHER_FIRST
def test_each_reads_the_others_exports_and_heeds_its_marks(site, one, other):
    job(site, one, "evicted", node="common")
    job(site, one, "kept")
    for command in (("export", site.tier, "-o"), ("promote", site.tier)):
        tool(site, one, *command, site.root / command[0])
        path = {"JITSTASH_PATH": f"{site.root / command[0]}:{site.root}/written"}
        assert job(site, other, "kept", command[0], env=path) == [command[0]]
        assert site.labels(site.root / command[0]) == ["evicted", "kept"]
    time.sleep(0.2)
    tool(site, one, "gc", site.tier, "--older-than", "0.1s")
    job(site, other, "later", node="common")
    assert site.labels() == ["later"]


def test_jobs_of_both_run_at_once_beside_gc_of_both(site):
    def work(number):
        release = [*BOTH][number % 2]
        if number % 7 == 0:
            site.call(BOTH[release][0], "gc", site.tier)
            return []
        keys = [f"key{n}" for n in random.Random(number).sample(range(60), 5)]
        job(site, release, *keys, node=f"node{number % 3}")
        return keys

    job(site, "old", "key0")
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        keys = sorted({"key0"}.union(*pool.map(work, range(120))))
    for release in BOTH:
        assert job(site, release, *keys) == []
        assert tool(site, release, "verify", site.tier)["damaged"] == []


def test_the_old_release_takes_no_new_record_or_note_for_damage(site):
    site.python(
        "-c", "import jitstash; jitstash.MemoryCache('tiles').get(0)" + CLIENT, "bad", "good"
    )
    tool(site, "new", "clear", "--label", "bad")
    assert tool(site, "old", "verify", site.tier)["damaged"] == []
    for command in (("stats",), ("explain",), ("gc", site.tier)):
        assert tool(site, "old", *command)["skipped"] == []
    assert job(site, "old", "good") == []
    assert (tool(site, "new", "stats")["jobs"], len([*site.tier.rglob("*.cleared")])) == (2, 1)
