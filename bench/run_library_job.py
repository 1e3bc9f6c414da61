"""Runs one of library_jobs.py, and prints a checksum of its results and its CPU times as JSON.

Usage: run_library_job.py NAME [--again]. With --again it also times a second call of the job.
"""

import hashlib
import json
import os
import sys
import time

for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[name] = "1"

import numpy as np  # noqa: E402
from library_jobs import JOBS  # noqa: E402
from numba.core import event  # noqa: E402


class Stopwatch(event.Listener):
    """Sums the CPU time within the outermost events of one kind."""

    def __init__(self, kind: str) -> None:
        self.seconds, self._depth = 0.0, 0
        event.register(kind, self)

    def on_start(self, _: object) -> None:
        self._depth += 1
        if self._depth == 1:
            self.seconds -= time.process_time()

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.process_time()


def checksum_of(name: str) -> str:
    arrays = (np.asarray(found, np.float64) for found in JOBS[name](np.random.RandomState(0)))
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def main(name: str, *flags: str) -> None:
    # Numba holds this lock for each compile, and for each check and load of a cached function.
    locked, in_passes = Stopwatch("numba:compiler_lock"), Stopwatch("numba:run_pass")
    output = {"checksum": checksum_of(name), "locked": locked.seconds, "passes": in_passes.seconds}
    if "--again" in flags:
        start = time.process_time()
        checksum_of(name)
        output["again"] = time.process_time() - start
    print(json.dumps(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
