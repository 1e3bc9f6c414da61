"""What -v, the report, stats and doctor say about memory caches."""

import json

import pytest
from rigs import JITSTASH, PYTHON

CACHES = """
import jitstash
small, tiles = jitstash.MemoryCache("small", 1000, len), jitstash.MemoryCache("tiles", None, len)
for key in range(15):
    small[key] = tiles[key] = bytes(100)
small.get(14), small.get(0), tiles.get(0), tiles.get(1)
tiles.clear()
"""
POOL = """
import multiprocessing, sys

def work(number):
    import jitstash
    global cache
    cache = jitstash.MemoryCache("tiles", getsizeof=len)
    cache.get(number)
    cache[number] = bytes(100_000)
    cache.get(number)
    meeting.wait()

def start(barrier):
    global meeting
    meeting = barrier

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    if sys.argv[2:]:
        import jitstash
        own = jitstash.MemoryCache("tiles", getsizeof=len)
        own.get("before the fork")
    for epoch in range(3):
        with context.Pool(3, start, [context.Barrier(3)]) as pool:  # It ends them with SIGTERM.
            pool.map(work, range(3), chunksize=1)
"""


def figures(use):
    return [use[name] for name in ("limit", "peak", "hits", "misses", "evictions")]


def test_each_cache_and_the_budget_show_everywhere(site):
    env = {"JITSTASH_MEMORY_LIMIT": "1M"}
    memory = site.python("-c", CACHES, env=env).report["memory"]
    assert figures(memory["caches"]["small"]) == [1000, 1000, 1, 1, 5]
    assert figures(memory["caches"]["tiles"]) == [None, 1500, 2, 0, 0]
    assert figures(memory) == [2**20, 2500, 3, 1, 5]
    assert site.json("stats")["memory"] == memory
    assert site.json("doctor", env=env)["memory"] == {"limit": 2**20, "last_job": memory}
    for command in ("stats", "doctor"):
        assert "small 1000 B 1000 B 1 1 5" in " ".join(site.call(JITSTASH, command).stdout.split())
    said = site.call(JITSTASH, "run", "-v", "--", PYTHON, "-c", CACHES, env=env).stderr
    assert "memory budget: limit 1.0 MiB, peak 2.4 KiB, 3 hits, 1 miss, 5 evictions" in said
    assert "small: limit 1000 B, peak 1000 B, 1 hit, 1 miss, 5 evictions" in said
    site.call(PYTHON, "-c", CACHES, env=env | {"JITSTASH_REPORT": "report.json"})
    assert json.loads((site.app / "report.json").read_text())["memory"] == memory


@pytest.mark.parametrize("arguments", ["fork", "fork parent", "spawn parent"])
def test_workers_that_a_signal_ends_are_counted_once(site, arguments):
    done = site.python(
        site.write("app.py", POOL),
        *arguments.split(),
        env={"JITSTASH_MEMORY_LIMIT": "4M"},
        node="a",
    )
    assert figures(done.report["memory"]) == [4 * 2**20, 300_000, 9, 9 + ("parent" in arguments), 0]
    assert done.report["memory"]["caches"]["tiles"]["peak"] == 300_000
    assert not [*site.root.glob("node-a/*/*/runs/*")]


def test_a_record_has_only_the_end_of_a_volumes_path_and_no_credentials(site):
    names = ["https://me:key@host/set/image?" + "token=1&" * 30, "plain?token=1"]
    code = f"import jitstash\nfor name in {names}: jitstash.MemoryCache(name).get(0)"
    assert [*site.python("-c", code).report["memory"]["caches"]] == [
        "https://host/set/image",
        "plain",
    ]
    assert [*site.json("stats")["memory"]["caches"]] == [".../image", "plain"]


def test_a_program_that_closes_its_descriptors_keeps_its_counters(site):
    code = """
import jitstash, os, subprocess, sys
caches = [jitstash.MemoryCache(None, 1000, len) for _ in range(2)]
for cache in caches:
    cache[0] = bytes(800)
os.closerange(3, 1000)
subprocess.run([sys.executable, "-c", "import jitstash; jitstash.MemoryCache('other').get(0)"])
caches[0][0] = caches[1][0]
"""
    caches = site.python("-c", code).report["memory"]["caches"]
    assert (figures(caches["(unnamed)"]), caches["other"]["misses"]) == ([2000, 1600, 1, 0, 0], 1)


def test_hundreds_of_caches_are_summed_up(site):
    code = "import jitstash\nfor n in range(700): jitstash.MemoryCache(str(n)).get(0)"
    for memory in (site.python("-c", code).report["memory"], site.json("stats")["memory"]):
        assert memory["misses"] == sum(use["misses"] for use in memory["caches"].values()) == 700


def test_a_limit_that_keeps_nothing_gets_one_warning(site):
    def warnings(limit, *launcher):
        code = "import jitstash; jitstash.MemoryCache()[0] = bytes(5000)"
        return site.call(
            *launcher, PYTHON, "-c", code, env={"JITSTASH_MEMORY_LIMIT": limit}
        ).stderr.splitlines()

    launcher = (JITSTASH, "run", "--")
    [warning] = warnings(32, *launcher)
    assert "as in 32M" in warning
    assert warnings(32) == [warning]
    [warning] = warnings(4096, *launcher)
    assert "kept nothing" in warning
    assert warnings(0, *launcher) == warnings("1M", *launcher) == []
    [problem] = site.json("doctor", "--memory-limit", "32", status=1)["problems"]
    assert "32M" in problem["fix"]
