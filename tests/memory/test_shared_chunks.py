"""One copy of each chunk for a process and its workers, on real CloudVolumes."""

import importlib.util
import json
import os
import shutil

import pytest
from rigs import JITSTASH, PROJECT, PYTHON, Site

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("cloudvolume"), reason="cloud-volume is not installed"
)

PROGRAMS = PROJECT / "tests/memory/programs"
ENV = {"PYTHONPATH": PROJECT / "tests/support"}
CHUNKS, MIB = 32, 2**20


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("volume"))
    site.python(
        "-c", f"import volumes; volumes.make_volume('{site.root}/v', 0, (256, 256, 32))", env=ENV
    )
    return site.root / "v"


@pytest.fixture
def job(site, volume):
    shutil.copytree(volume, site.app / "v")

    def run(*arguments, wrapper=(), **env):
        done = site.run(*wrapper, PYTHON, PROGRAMS / "shared_chunks.py", *arguments, env=ENV | env)
        run.report, run.stderr = done.report, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    ("method", "handle"),
    [
        ("fork", "pool"),
        ("fork", "preloaded"),
        ("spawn", "pool"),
        ("spawn", "plain"),
        ("forkserver", "plain"),
    ],
)
def test_each_chunk_is_read_once_by_all_workers_of_all_epochs(site, job, method, handle):
    (first, *later), parent_has_cloudvolume = job("epochs", method, handle)
    assert (first, {*later}, parent_has_cloudvolume) == (CHUNKS, {0}, handle != "pool")
    for memory in (job.report["memory"], site.json("stats")["memory"]):
        [cache] = memory["caches"].values()
        assert (cache["hits"], cache["misses"]) == (CHUNKS * len(later), CHUNKS)
        assert cache["peak"] // MIB == memory["peak"] // MIB == 2


def test_what_no_later_worker_may_use_goes_with_its_worker(job):
    assert job("own_handles") == [[CHUNKS, 0, 2]] * 3


def test_a_smaller_limit_in_a_worker_gives_memory_back_and_holds_for_all(job):
    freed, regained = job("shrink")
    assert (freed // 2**16, regained) == (CHUNKS - 7, 0)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.large) for n in range(1, 10))]
)
def test_no_read_is_staler_than_the_rule_allows(site, seed):
    done = site.python(PROGRAMS / "staleness.py", seed, 1500, env=ENV)
    members, hits, old_hits = map(int, done.stdout.split())
    assert (members, hits > 300, old_hits > 50) == (6, True, True)


@pytest.mark.parametrize(
    "call", ["pwrite64:when=10+", "fallocate:when=3+", "fallocate", "memfd_create"]
)
def test_a_lack_of_memory_is_a_miss(job, call):
    strace = (
        "strace",
        "-f",
        "-qq",
        "--seccomp-bpf",
        "-o",
        os.devnull,
        f"--trace={call.partition(':')[0]}",
    )
    first, second = job("twice", wrapper=(*strace, f"--inject={call}:error=ENOMEM"))
    assert (first, second > CHUNKS // 2) == (CHUNKS, True)


def test_a_program_that_closes_its_descriptors_keeps_its_files_and_a_cache(job):
    assert job("closing_descriptors") == [CHUNKS, 0, 0]


@pytest.mark.root
def test_no_other_user_can_open_the_memory_and_a_kill_leaves_none(site, job):
    def shared_files():
        return [name for name in os.listdir("/dev/shm") if "jitstash" in name]

    before = shared_files()
    command = (JITSTASH, "run", "--", PYTHON, PROGRAMS / "shared_chunks.py", "wait")
    with site.start(*command, env=ENV) as waiting:
        path = json.loads(waiting.stdout.readline())
        status = os.stat(path)
        assert (status.st_nlink, status.st_mode & 0o777, status.st_blocks > 4000) == (
            0,
            0o600,
            True,
        )
        other = ("setpriv", "--reuid=1001", "--regid=1001", "--clear-groups")
        assert "denied" in site.call(*other, "head", "-c1", path, cwd="/", status=1).stderr
        os.kill(int(path.split("/")[2]), 9)
        waiting.communicate()
    holders = site.call("sh", "-c", "stat -L -c %d:%i /proc/[0-9]*/fd/* 2> /dev/null", status=None)
    assert f"{status.st_dev}:{status.st_ino}" not in holders.stdout.split()
    assert shared_files() == before
