"""Metadata operations of a Numba job on the simulated cluster. Exits 1 if a target is missed."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import JITSTASH, PROJECT, PYTHON, Cluster, operations


def measure_tier(cluster: Cluster) -> bool:
    print("On the tier, for each node:")
    print(" kernels  ranks  cold  warm, first node  warm, others  stock, warm")
    met, warm_counts = True, set()
    for kernels in (20, 200):
        shutil.rmtree(cluster.tier, ignore_errors=True)
        [cold] = operations(cluster.numba_job(KERNELS=kernels))
        own_cache = {"KERNELS": kernels, "NUMBA_CACHE_DIR": "$SCRATCH/numba"}
        cluster.job(PYTHON, cluster.app, **own_cache)
        for ranks in (1, 4):
            warm = cluster.numba_job(nodes=2, ranks=ranks, KERNELS=kernels)
            [stock] = operations(cluster.job(PYTHON, cluster.app, ranks=ranks, **own_cache))
            first, other = operations(warm)
            print(f"{kernels:8} {ranks:6} {cold:5} {first:17} {other:13} {stock:12}")
            hit = warm["ok"] and not any(rank["json"]["compiles"] for rank in warm["ranks"])
            met &= hit and cold <= 50 and first <= 20
            warm_counts.add((first, other))
    return met and len(warm_counts) == 1


def measure_install(cluster: Cluster) -> None:
    (wheel,) = PROJECT.glob("build/wheels/*.whl")
    pip = [PYTHON, "-m", "pip", "install", "-q", "--ignore-installed", "--no-warn-script-location"]
    subprocess.run([*pip, "--target", cluster.server / "common/install", wheel], check=True)
    launcher = cluster.shared / "common/install/bin/jitstash"
    print("\nOn an install in the read-only area:")
    print(f"{'':16} {'first rank':>11} {'each further rank':>18}")
    for title, command in [
        ("true", ["true"]),
        ("python -c pass", [PYTHON, "-c", "pass"]),
        ("a Numba job", [PYTHON, cluster.app]),
    ]:
        # The same job with jitstash on a local disk shows what is the program's own.
        one, four = (
            operations(cluster.job(launcher, "run", "--", *command, ranks=ranks), "common")[0]
            - operations(cluster.job(JITSTASH, "run", "--", *command, ranks=ranks), "common")[0]
            for ranks in (1, 4)
        )
        print(f"{title:16} {one:11} {(four - one) / 3:18.0f}")


def main() -> int:
    if reason := Cluster.why_not():
        print(f"Skipped: {reason}.")
        return 0
    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(root)
        met = measure_tier(cluster)
        measure_install(cluster)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
