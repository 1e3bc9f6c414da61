"""Wall time of Triton, JAX and torch.compile: a fresh node against the framework's own cache.

Exits 1 if a target is missed.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import Site, programs_of

PROGRAMS = {"jax": "jax_step.py", "triton": "triton_kernels.py", "torch": "torch_step.py"}
ROUNDS = {"jax": 21, "triton": 21, "torch": 5}
TARGET = 1.1


def timed(run: Callable[[], subprocess.CompletedProcess[str]]) -> tuple[float, Any]:
    start = time.perf_counter()
    output = run().stdout
    return time.perf_counter() - start, json.loads(output.splitlines()[-1])


def measure(name: str, site: Site) -> bool:
    program = programs_of(name) / PROGRAMS[name]
    own = site.root / "stock"
    own.mkdir()

    def stock() -> subprocess.CompletedProcess[str]:
        places = ("TMPDIR", "TRITON_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
        settings = {"JAX_PLATFORMS": "cpu", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
        return site.stock(program, env=settings | dict.fromkeys(places, own))

    def ours() -> subprocess.CompletedProcess[str]:
        fresh = tempfile.mkdtemp(dir=site.root)
        settings = {"JAX_PLATFORMS": "cpu", "JITSTASH_CACHE": "all", "TMPDIR": fresh}
        return site.python(program, env=settings)

    cold = [timed(stock), timed(ours)]
    # They take turns, so that a busy machine slows both alike.
    warm = [(timed(stock), timed(ours)) for _ in range(ROUNDS[name])]
    theirs, mine = (statistics.median(pair[side][0] for pair in warm) for side in (0, 1))
    outputs = [output for pair in warm for _, output in pair]
    compiles = sum(output["compiles"] for output in outputs)
    same = len({output["result"] for output in (*outputs, cold[0][1], cold[1][1])}) == 1
    print(
        f"{name}: cold {cold[0][0]:.2f} s stock, {cold[1][0]:.2f} s ours; "
        f"warm {theirs:.2f} s stock, {mine:.2f} s ours, {mine / theirs:.2f}x (at most {TARGET}); "
        f"warm compiles: {compiles}; same result: {same}",
        flush=True,
    )
    return same and compiles == 0 and mine / theirs <= TARGET


def measure_each(names: Iterable[str], measure_one: Callable[[str, Site], bool]) -> int:
    """Measure the frameworks on the command line, or else all, and return the exit status."""
    met = True
    for name in sys.argv[1:] or names:
        with tempfile.TemporaryDirectory() as root:
            met &= measure_one(name, Site(root))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(measure_each(PROGRAMS, measure))
