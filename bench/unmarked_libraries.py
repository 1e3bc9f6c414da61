"""CPU time of the releases of umap and pynndescent that leave most functions unmarked.

Usage: unmarked_libraries.py [LIBRARY...]. It exits 1 if a target is missed.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from libraries import HEADING, measure, missed_targets, show
from rigs import PROJECT, Site

# Each has the least speed-up of a warm run over Numba's own cache, and the most compiles in it.
TARGETS = {"umap": (7, 0), "pynndescent": (10, 10)}
# Awkward Array is installed beside them, since its extension takes part in every compile.
AWKWARD = {"PYTHONPATH": PROJECT / "build/releases/awkward-2.16.0"}


def main() -> int:
    print(HEADING)
    met = True
    for name in sys.argv[1:] or TARGETS:
        with tempfile.TemporaryDirectory() as root:
            row = measure(name, Site(root), AWKWARD)
        show(name, row)
        least, most = TARGETS[name]
        speed_up, missed = row.stock_warm / row.warm, missed_targets({name: row})
        print(f"    {speed_up:.1f} times as fast (at least {least})", *missed, sep="; ")
        met &= speed_up >= least and row.remaining.total() <= most and not missed
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
