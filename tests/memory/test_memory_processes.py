"""The memory budget across settings, workers and the end of a process."""

import json
import os

import pytest
from rigs import JITSTASH, PYTHON

LIMIT, ENTRY = 9_000_000, 10_200
LIMITED = {"JITSTASH_MEMORY_LIMIT": LIMIT}

HELPERS = """
import json, multiprocessing, os, signal, sys, threading, time

def fill(count=1000):
    import jitstash
    global cache
    cache = jitstash.MemoryCache("chunks")
    for key in range(count):
        cache[os.getpid(), key] = bytes(10_000)
    return jitstash.memory_usage()

def usage():
    return sys.modules["jitstash"].memory_usage() if "jitstash" in sys.modules else 0
"""

WORKERS = """
def work(pipe):
    while action := pipe.recv():
        pipe.send(action())

def ask(pipe, action):
    pipe.send(action)
    return pipe.recv()

if __name__ == "__main__":
    context, parent = multiprocessing.get_context(sys.argv[1]), sys.argv[2]
    if parent == "full":
        import jitstash
        jitstash.set_memory_limit(9_000_000)
        fill()
    pipes, workers, steps = [], [], []
    for _ in range(8):
        ours, theirs = context.Pipe()
        workers.append(context.Process(target=work, args=(theirs,)))
        workers[-1].start()
        pipes.append(ours)
        ask(ours, fill)  # Then it is idle, with more than its final share.
        steps.append([usage()] + [ask(pipe, usage) for pipe in pipes])
    for pipe, worker in zip(pipes, workers):
        pipe.send(None)
        worker.join()
    print(json.dumps([steps, fill()]))
"""


def run(site, code, *arguments, env=LIMITED, python=(PYTHON,)):
    result = site.call(*python, site.write("app.py", HELPERS + code), *arguments, env=env)
    assert result.stderr == ""
    return json.loads(result.stdout)


def is_full(usage, share):
    return share - ENTRY < usage <= share


@pytest.mark.parametrize("parent", ["full", "unaware"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_parent_and_eight_workers_split_the_budget_at_each_step(site, method, parent):
    steps, afterwards = run(site, WORKERS, method, parent, env={} if parent == "full" else LIMITED)
    for workers, usages in enumerate(steps, 1):
        assert sum(usages) <= LIMIT
        assert is_full(usages[-1], LIMIT // (workers + (parent == "full")))
    assert is_full(afterwards, LIMIT)


def test_a_forked_child_inherits_its_share(site):
    code = """
fill()
if (child := os.fork()) == 0:
    print(json.dumps([usage(), (os.getppid(), 999) in cache]))
    sys.exit()
os.waitpid(child, 0)
"""
    inherited, has_newest = run(site, code)
    assert is_full(inherited, LIMIT // 2)
    assert has_newest


def test_a_stopped_worker_keeps_its_part_and_a_killed_one_does_not(site):
    code = """
import jitstash
jitstash.memory_limit()
if (child := os.fork()) == 0:
    fill()
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(0)
os.waitpid(child, os.WUNTRACED)
jitstash.set_memory_limit(6_000_000)
beside_it = fill()
os.kill(child, signal.SIGKILL)
os.waitpid(child, 0)
print(json.dumps([beside_it, fill()]))
"""
    beside_it, afterwards = run(site, code)
    assert is_full(beside_it, 6_000_000 - LIMIT // 2)
    assert is_full(afterwards, 6_000_000)


def test_another_program_is_no_worker(site):
    code = """
import subprocess
if sys.argv[1:]:
    print(fill())
else:
    fill()
    other = subprocess.check_output([sys.executable, __file__, "other"])
    print(json.dumps([int(other), usage()]))
"""
    assert all(is_full(usage, LIMIT) for usage in run(site, code))


def test_a_child_that_closes_all_descriptors_still_counts_and_loses_none_of_its_own(site):
    code = """
fill()
if (child := os.fork()) == 0:
    os.closerange(3, 1000)
    own = [os.open(os.devnull, os.O_RDONLY) for _ in range(5)]
    held = fill()
    if os.fork() == 0:
        print(json.dumps([held, fill(), [os.readlink(f"/proc/self/fd/{n}") for n in own]]))
        sys.exit()
    os._exit(os.wait()[1])
os.waitpid(child, 0)
"""
    child, grandchild, files = run(site, code)
    assert is_full(child, LIMIT // 2)
    assert is_full(grandchild, LIMIT // 3)
    assert files == [os.devnull] * 5


BUSY = """
import jitstash

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.0001)

def churn():
    while True:
        jitstash.MemoryCache("busy", limit=2000)[object()] = Slow()

busy = jitstash.MemoryCache("busy")
for _ in range(3):
    threading.Thread(target=churn, daemon=True).start()
statuses = set()
for _ in range(20):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(fill(10) < 100_000)
    statuses.add(os.waitpid(child, 0)[1])
print(json.dumps([*statuses]))
"""


FORKS = """
fill()
print(json.dumps([os.waitpid(os.fork() or os._exit(0), 0)[1] for _ in range(5)]))
"""


def test_busy_threads_harm_neither_a_fork_nor_the_exit(site):
    assert run(site, BUSY, python=(PYTHON, "-Wignore")) == [0]


@pytest.mark.parametrize("versions", [("3.10",), ("3.14", "3.13", "3.12")])
def test_the_install_serves_other_pythons(site, find_python, versions):
    python = (JITSTASH, "run", "--", find_python(*versions))
    assert run(site, BUSY, python=(*python, "-Wignore")) == [0]
    assert run(site, FORKS, python=(*python, "-Walways")) == [0] * 5  # With no warning of threads.
    assert sum(run(site, WORKERS, "fork", "full", python=python)[0][-1]) <= LIMIT


@pytest.mark.root
@pytest.mark.parametrize("options", ["ro", "size=4k"])
def test_spawned_workers_split_the_budget_with_no_dev_shm(site, options):
    script = f'mount -t tmpfs -o {options} none /dev/shm && exec "$@"'
    python = ("unshare", "--mount", "sh", "-c", script, "sh", PYTHON)
    steps, _ = run(site, WORKERS, "spawn", "unaware", python=python)
    assert LIMIT - 8 * ENTRY < sum(steps[-1]) <= LIMIT


def test_workers_that_start_together_find_each_other(site):
    code = """
def work(barrier, usages):
    barrier.wait()
    fill()
    barrier.wait()
    usages.put(fill())
    barrier.wait()

barrier, usages = multiprocessing.Barrier(8), multiprocessing.SimpleQueue()
for _ in range(8):
    multiprocessing.get_context("fork").Process(target=work, args=(barrier, usages)).start()
print(json.dumps([usages.get() for _ in range(8)]))
"""
    assert all(is_full(usage, LIMIT // 8) for usage in run(site, code))


def test_the_settings_give_the_limit_and_enable_changes_it(site):
    code = """
import jitstash
lazy = not [name for name in sys.modules if name.startswith("jitstash._memory")]
limits = [jitstash.memory_limit()]
fill()
jitstash.enable(memory_limit="1 MB")
limits += [jitstash.memory_limit(), usage()]
jitstash.set_memory_limit("10%")
print(json.dumps([lazy, *limits, jitstash.memory_limit()]))
"""
    compiled_code_only = {"JITSTASH_CACHE": "none", "JITSTASH_SHARE": "none"}
    lazy, default, enabled, usage, tenth = run(site, code, env=compiled_code_only)
    assert (lazy, enabled) == (True, 10**6)
    assert is_full(usage, 10**6)
    assert tenth == pytest.approx(default / 2.5)
    assert run(site, code, env={"LOCAL_WORLD_SIZE": 4})[1] == default // 4
    assert not site.packs()
    site.call(
        PYTHON, "-c", HELPERS + "fill()", env={"JITSTASH_PATH": site.root / "unused"}, node="unused"
    )
    assert not [*site.root.glob("*unused")], "a memory cache alone touches no storage"


def test_a_wrong_limit_is_named(site):
    code, wrong = "import jitstash; jitstash.MemoryCache()", {"JITSTASH_MEMORY_LIMIT": "lots"}
    message = site.call(PYTHON, "-c", code, env=wrong).stderr
    assert "jitstash: JITSTASH_MEMORY_LIMIT" in message
