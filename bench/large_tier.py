"""Tiers of 10,000 and of 100,000 entries of 10 KB. Exits 1 if a target is missed."""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import JITSTASH, PYTHON, Site, packs_in

Cost = tuple[float, float, float]
MIB = 2**20
ROOMY = {"JITSTASH_TIMEOUT": 600, "JITSTASH_LOCAL_MAX_SIZE": "unlimited"}
FILL = """
import jitstash, os, sys
cache = jitstash.Cache("bench")
for n in range(*map(int, sys.argv[1:])):
    cache.put(b"%d" % n, os.urandom(10_000))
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


def cost(site: Site, *words: object, node: str | None = None) -> Cost:
    """Return the CPU seconds, those of them in user mode, and the peak MiB of a command."""
    with site.start(JITSTASH, *words, node=node, env=ROOMY) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, process.stderr.read()
    return usage.ru_utime + usage.ru_stime, usage.ru_utime, usage.ru_maxrss / 1024


def publish(site: Site, start: int, stop: int) -> Cost:
    site.call(PYTHON, "-c", FILL, start, stop, node=f"from-{start}", env=ROOMY)
    return cost(site, "run", "--", "true", node=f"from-{start}")


def measure(entries: int) -> tuple[dict[str, Cost], bool]:
    with tempfile.TemporaryDirectory() as root:
        site = Site(root)
        costs = {"publish": publish(site, 0, entries)}
        size = sum(pack.stat().st_size for pack in site.packs())
        read, memory = map(int, site.call(PYTHON, "-c", NEED_TEN, entries).stdout.split())
        print(f"{entries} entries, {size / MIB:.0f} MiB: a job that needs 10 of them", end=" ")
        print(f"reads {read / size:.2%} of the bytes, and takes {memory / MIB:.1f} MiB")
        # The ninth pack makes its publisher merge the eight small ones.
        step = entries // 200
        for n in range(8):
            costs["publish, and merge 4%"] = publish(
                site, entries + n * step, entries + (n + 1) * step
            )
        assert len(site.packs()) == 2
        costs["promote"] = cost(site, "promote", site.tier, site.root / "common")
        costs["gc of half"] = cost(site, "gc", site.tier, "--max-size", size // 2)
        assert sum(pack.stat().st_size for pack in packs_in(site.tier)) <= size // 2
    return costs, read <= 0.02 * size and memory < 50e6


def main() -> int:
    (small, _), (large, met) = measure(10_000), measure(100_000)
    print(f"\n{'':24} {'CPU seconds':>22} {'in user mode':>22} {'peak MiB':>22}")
    for name, (seconds, in_user_mode, memory) in large.items():
        before = small[name]
        pairs = zip(before, (seconds, in_user_mode, memory), strict=True)
        print(f"{name:24}", *(f"{a:7.2f} {b:7.2f} {b / max(a, 0.001):5.1f}x" for a, b in pairs))
        # Ten times the entries; the margin is for a shared machine's noise.
        met &= seconds <= 13 * before[0] and memory <= min(10 * before[2], 200)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
