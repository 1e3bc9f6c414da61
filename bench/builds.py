"""A DOLFINx and a PyMC program on fresh nodes, against their own caches in a shared home.

Usage: builds.py DOLFINX-ENVIRONMENT PYMC-ENVIRONMENT

It exits 1 if a result differs from stock's, or a warm node compiles.
"""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import JITSTASH, Cluster, operations, programs_of

ROUNDS = 3


def measure(cluster: Cluster, environment: Path, program: str) -> bool:
    printed = set()

    def run(*launcher: object) -> Any:
        report = cluster.job(
            *launcher,
            *(environment / "bin/python", programs_of("builds") / program),
            flags=["--latency-ms", 0.5, "--expose", environment, "--timeout", 900],
            PATH=f"{environment}/bin:/usr/bin:/bin",
            OPENBLAS_NUM_THREADS=1,
        )
        if not report["ok"]:
            sys.exit(report["ranks"][0]["stderr"])
        printed.add(report["ranks"][0]["stdout"])
        return report

    runs = {"stock, cold": [run()], "jitstash, cold": [run(JITSTASH, "run", "--")]}
    warm = [(run(), run(JITSTASH, "run", "--on-miss", "fail", "--")) for _ in range(ROUNDS)]
    runs["stock, warm"], runs["jitstash, warm"] = map(list, zip(*warm, strict=True))
    for name, reports in runs.items():
        seconds = statistics.median(report["wall_s"] for report in reports)
        [home], [tier] = operations(reports[-1], "home"), operations(reports[-1])
        print(f"{program:20} {name:15} {seconds:7.1f} {home:6} {tier:6}", flush=True)
    return len(printed) == 1


def main() -> int:
    if reason := Cluster.why_not():
        sys.exit(reason)
    print(f"{'program':20} {'run':15} {'wall s':>7} {'home':>6} {'tier':>6}")
    results = []
    for place, program in zip(sys.argv[1:], ("dolfinx_beam.py", "pymc_regression.py"), strict=True):
        with tempfile.TemporaryDirectory() as root:
            results.append(measure(Cluster(root), Path(place).resolve(), program))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
