"""Wall time on a GPU: each framework cold, warm from its own cache, and warm on a fresh node.

Exits 1 if a warm run under jitstash compiles, or gives another result than the run that filled it.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from machine_learning import measure_each, timed
from rigs import PROJECT, Site, programs_of

PROGRAMS = {
    "cupy": PROJECT / "tests/gpu/programs/cupy_kernels.py",
    "triton": PROJECT / "tests/gpu/programs/triton_launch.py",
    "torch": programs_of("torch") / "torch_step.py",
    "jax": programs_of("jax") / "jax_step.py",
}
ROUNDS = 3
COMMON = {"DEVICE": "cuda", "WIDTH": 1024, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
# With these, stock keeps as much as jitstash does under `all`.
KEEP_ALL = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0, "TRITON_CACHE_AUTOTUNING": 1}


def measure(name: str, site: Site) -> bool:
    own = site.root / "stock"
    own.mkdir()
    places = dict.fromkeys(("HOME", "TMPDIR", "JAX_COMPILATION_CACHE_DIR"), own)

    def stock() -> tuple[float, dict[str, object]]:
        return timed(lambda: site.stock(PROGRAMS[name], env=COMMON | KEEP_ALL | places))

    def ours() -> tuple[float, dict[str, object]]:
        fresh = {"JITSTASH_CACHE": "all", "TMPDIR": tempfile.mkdtemp(dir=site.root)}
        return timed(lambda: site.python(PROGRAMS[name], env=COMMON | fresh))

    # The first run also reads the libraries from disk, so it is not the one that is shown.
    (_, filled), (cold, _) = ours(), stock()
    warm = [(stock(), ours()) for _ in range(ROUNDS)]
    theirs, mine = (statistics.median(pair[side][0] for pair in warm) for side in (0, 1))
    found = {(output["result"], output["compiles"]) for _, (_, output) in warm}
    print(
        f"{name}: stock cold {cold:.2f} s, stock warm {theirs:.2f} s, jitstash warm {mine:.2f} s; "
        f"{filled['compiles']} compiles cold, {max(compiles for _, compiles in found)} warm",
        flush=True,
    )
    return found == {(filled["result"], 0)}


if __name__ == "__main__":
    sys.exit(measure_each(PROGRAMS, measure))
