"""What imports ask of the file server that holds the environment. Exits 1 if a target is missed.

Usage: imports.py ENVIRONMENT JOB...

ENVIRONMENT is a virtual environment with jitstash and what each JOB imports: umap, torch or scipy.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import Cluster, operations

JOBS = {
    "umap": """
import numpy, umap
chance = numpy.random.RandomState(0)
centres = 4 * chance.normal(size=(3, 12))
points = (numpy.repeat(centres, 100, axis=0) + chance.normal(size=(300, 12))).astype("f")
model = umap.UMAP(n_neighbors=10, n_epochs=30, init="random", random_state=0, n_jobs=1)
print(model.fit_transform(points).sum())
""",
    "torch": "import torch; print(torch.__version__)",
    "scipy": "import scipy.stats, scipy.signal, pandas, matplotlib.pyplot; print(pandas.NA)",
}
ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), 1)
ROUNDS = 3


def measure(cluster: Cluster, name: str) -> bool:
    programs = cluster.shared / "common/environment/bin"
    (cluster.server / f"common/{name}_job.py").write_text(JOBS[name])
    printed = set()

    def run(imports: str, ranks: int = 1) -> Any:
        report = cluster.job(
            *(programs / "jitstash", "run", "--cache", "all", "--imports", imports, "--"),
            *(programs / "python", cluster.shared / f"common/{name}_job.py"),
            ranks=ranks,
            flags=["--latency-ms", 0.5],
            **ONE_THREAD,
        )
        if not report["ok"]:
            sys.exit(report["ranks"][0]["stderr"])
        printed.update(rank["stdout"] for rank in report["ranks"])
        return report

    run("off")
    cold = run("on")
    rounds = [{imports: run(imports) for imports in ("off", "on")} for _ in range(ROUNDS)]
    figures = {}
    for imports in ("off", "on"):
        [first] = operations(rounds[-1][imports], "common")
        [three] = operations(run(imports, 3), "common")
        seconds = statistics.median(one[imports]["wall_s"] for one in rounds)
        figures[imports] = first, (three - first) / 2, seconds
        [tier] = operations(rounds[-1][imports])
        print(
            f"{name:6} {imports:8} {first:10} {(three - first) / 2:13.0f} {tier:5} {seconds:7.1f}"
        )
    [first], [tier] = operations(cold, "common"), operations(cold)
    print(f"{name:6} on, cold {first:10} {'':13} {tier:5} {cold['wall_s']:7.1f}", flush=True)
    first, further, seconds = figures["on"]
    is_fast = first <= 1000 and further <= 200 and seconds <= 0.75 * figures["off"][2]
    return len(printed) == 1 and (is_fast or name != "umap")


def main() -> int:
    if reason := Cluster.why_not():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(root)
        # Hard links spare a copy of gigabytes, where both lie on one file system.
        is_near = os.stat(root).st_dev == os.stat(sys.argv[1]).st_dev
        place = cluster.server / "common/environment"
        subprocess.run(["cp", "-al" if is_near else "-a", sys.argv[1], place], check=True)
        print("job    imports  first rank  further rank  tier  wall s")
        met = [measure(cluster, name) for name in sys.argv[2:]]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
