"""CPU time of real libraries under JITSTASH_CACHE=all, against Numba's own cache.

Usage: real_jobs.py [LIBRARY...]. Awkward Array is installed beside them, since its extension takes
part in every compile.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import PROJECT, Site

# Each has the least speed-up of a warm run, and the most compiles in it.
WARM_TARGETS = {
    "umap": (7, 0),
    "pynndescent": (10, 10),
    "librosa": (1, 0),
    "stumpy": (1, 0),
    "sparse": (1, 0),
}
RELEASES = ("awkward-2.15.1", "sparse-0.19.3", "stumpy-1.14.1")
COLD_TARGET = 1.1


def timed(run: Callable[[], subprocess.CompletedProcess[str]]) -> tuple[float, Any]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = json.loads(run().stdout.splitlines()[-1])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output


def measure(name: str, site: Site) -> bool:
    job = (PROJECT / "bench/library_jobs.py", name)
    path = ":".join(str(PROJECT / "build/releases" / release) for release in RELEASES)
    # Bytecode is cached, as it is in any install.
    common = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}

    def stock() -> subprocess.CompletedProcess[str]:
        return site.stock(*job, env=common | {"NUMBA_CACHE_DIR": site.root / "stock"}, timeout=1200)

    def ours() -> subprocess.CompletedProcess[str]:
        return site.python(*job, env=common | {"JITSTASH_CACHE": "all"}, timeout=1200)

    stock_cold, cold = timed(stock), timed(ours)
    published = site.packs()
    stock_warm, warm = timed(stock), [timed(ours) for _ in range(3)]
    warm_seconds = statistics.median(seconds for seconds, _ in warm)
    speed_up, slow_down = stock_warm[0] / warm_seconds, cold[0] / stock_cold[0]
    same = len({output["checksum"] for _, output in (stock_cold, cold, *warm)}) == 1
    grew = site.packs() != published
    print(
        f"{name}: cold {stock_cold[0]:.1f} s stock, {cold[0]:.1f} s ours ({slow_down:.2f}x); "
        f"warm {stock_warm[0]:.1f} s and {stock_warm[1]['compiles']} compiles stock, "
        f"{warm_seconds:.1f} s and {warm[0][1]['compiles']} ours ({speed_up:.1f}x as fast); "
        f"same checksum: {same}; warm runs added to the tier: {grew}",
        flush=True,
    )
    least_speed_up, most_compiles = WARM_TARGETS[name]
    is_fast = speed_up >= least_speed_up and slow_down <= COLD_TARGET
    return same and not grew and is_fast and warm[0][1]["compiles"] <= most_compiles


def main() -> int:
    met = True
    for name in sys.argv[1:] or WARM_TARGETS:
        with tempfile.TemporaryDirectory() as root:
            met &= measure(name, Site(root))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
