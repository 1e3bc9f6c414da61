"""Tiers of 10,000 and of 100,000 entries. Exits 1 if a target is missed."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import JITSTASH, PYTHON, Site, packs_in

Cost = tuple[float, float, float]
MIB = 2**20
COUNTS = (10_000, 100_000)
ROUNDS = 3
READING_ROUNDS = 7
ROOMY = {"JITSTASH_TIMEOUT": 600, "JITSTASH_LOCAL_MAX_SIZE": "unlimited"}
FILL = """
import jitstash, os, sys
cache = jitstash.Cache("bench")
start, stop, size = map(int, sys.argv[1:])
for n in range(start, stop):
    cache.put(b"%d" % n, os.urandom(size))
os._exit(0)  # The next run publishes.
"""
NEED_TEN = """
import jitstash, sys
def counter(file, name):
    return int(open(f"/proc/self/{file}").read().split(name)[1].split()[0])
cache = jitstash.Cache("bench")
read, peak = counter("io", "rchar:"), counter("status", "VmHWM:")
assert all(cache.get(b"%d" % (n * int(sys.argv[1]) // 10)) for n in range(10))
print(counter("io", "rchar:") - read, 1024 * (counter("status", "VmHWM:") - peak))
"""
NEED_ALL = """
import jitstash, sys, time
keys = [b"%d" % n for n in range(int(sys.argv[1]))]
start = time.perf_counter()
cache = jitstash.Cache("bench")
assert all(len(cache.get(key)) == 2000 for key in keys)
print(time.perf_counter() - start)
"""


def remove(path: Path) -> None:
    """A child's peak memory starts at this process's, which shutil.rmtree would raise."""
    subprocess.run(["rm", "-rf", path], check=True)


@contextlib.contextmanager
def new_site() -> Iterator[Site]:
    root = Path(tempfile.mkdtemp())
    try:
        yield Site(root)
    finally:
        remove(root)


def cost(site: Site, *words: object, node: str | None = None) -> Cost:
    """Return the CPU seconds, those of them in user mode, and the peak MiB of a command."""
    with site.start(JITSTASH, *words, node=node, env=ROOMY) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, process.stderr.read()
    return usage.ru_utime + usage.ru_stime, usage.ru_utime, usage.ru_maxrss / 1024


def publish(site: Site, start: int, stop: int, size: int = 10_000) -> Cost:
    site.call(PYTHON, "-c", FILL, start, stop, size, node=f"from-{start}", env=ROOMY)
    return cost(site, "run", "--", "true", node=f"from-{start}")


def measure(entries: int) -> tuple[dict[str, Cost], bool]:
    with new_site() as site:
        costs = {"publish": publish(site, 0, entries)}
        size = sum(pack.stat().st_size for pack in site.packs())
        read, memory = map(int, site.call(PYTHON, "-c", NEED_TEN, entries).stdout.split())
        print(f"{entries} entries, {size / MIB:.0f} MiB: a job that needs 10 of them", end=" ")
        print(f"reads {read / size:.2%} of the bytes, and takes {memory / MIB:.1f} MiB")
        # The ninth pack has 0.5% as many entries, and makes its publisher merge the small ones.
        full, last = len(site.packs()), entries // 200
        step = 7 * last // (8 - full)
        for n in range(8 - full):
            publish(site, entries + n * step, entries + (n + 1) * step)
        costs["publish, and merge 4%"] = publish(site, 2 * entries, 2 * entries + last)
        assert len(site.packs()) == full + 1
        costs["promote"] = cost(site, "promote", site.tier, site.root / "common")
        costs["gc of half"] = cost(site, "gc", site.tier, "--max-size", size // 2)
        assert sum(pack.stat().st_size for pack in packs_in(site.tier)) <= size // 2
    return costs, read <= 0.02 * size and memory < 50e6


def upkeep_is_linear() -> bool:
    rounds = [[measure(entries) for entries in COUNTS] for _ in range(ROUNDS)]
    met = all(needs_little for _, (_, needs_little) in rounds)
    print(f"\n{'':24} {'CPU seconds':>22} {'in user mode':>22} {'peak MiB':>22}")
    for name in rounds[0][0][0]:
        small, large = (
            [statistics.median(costs[name][part] for costs, _ in runs) for part in range(3)]
            for runs in zip(*rounds, strict=True)
        )
        pairs = zip(small, large, strict=True)
        print(f"{name:24}", *(f"{a:7.2f} {b:7.2f} {b / max(a, 0.001):5.1f}x" for a, b in pairs))
        met &= large[0] <= 12 * small[0] and large[2] <= min(10 * small[2], 200)
    print("The target is at most 12x the CPU seconds.")
    return met


def read_all(site: Site, entries: int) -> float:
    """Return the seconds from opening the cache to its last value, with the default limits."""
    done = site.call(JITSTASH, "run", "--", PYTHON, "-c", NEED_ALL, entries, node="fresh")
    remove(site.root / "node-fresh")
    return float(done.stdout)


def reading_is_linear() -> bool:
    with new_site() as one, new_site() as other:
        sites = list(zip((one, other), COUNTS, strict=True))
        for site, entries in sites:
            publish(site, 0, entries, 2000)
        rounds = [[read_all(*site) for site in sites] for _ in range(READING_ROUNDS)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    print(f"Reading all entries of 2 KB on a fresh node: {small:.3f} s, {large:.3f} s,", end=" ")
    print(f"{large / small:.1f}x (at most 15)\n")
    return large <= 15 * small


def main() -> int:
    met = [reading_is_linear(), upkeep_is_linear()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
