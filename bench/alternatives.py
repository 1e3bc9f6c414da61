"""A second Numba job on fresh nodes: jitstash beside what people do today. It draws the plot."""

import re
import statistics
import sys
import tempfile
from pathlib import Path

import matplotlib

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import JITSTASH, PROJECT, PYTHON, Cluster, operations

SHAPE = {"nodes": 1, "ranks": 2, "KERNELS": 100, "flags": ["--latency-ms", 0.5]}
WAYS = {
    "Numba's cache on the shared file system": ((), {"NUMBA_CACHE_DIR": "$SCRATCH/numba"}),
    "A fresh directory in /tmp for each job": ((), {"NUMBA_CACHE_DIR": "$TMPDIR/numba"}),
    "jitstash": ((JITSTASH, "run", "--"), {}),
}


def measure(cluster: Cluster) -> dict[str, tuple[float, int]]:
    results = {}
    for way, (launcher, variables) in WAYS.items():
        command = (*launcher, PYTHON, cluster.app)
        cluster.job(*command, **SHAPE | {"ranks": 1}, **variables)
        jobs = [
            cluster.job(*command, **SHAPE, **variables) for _ in range(1 if "/tmp" in way else 3)
        ]
        assert all(job["ok"] for job in jobs)
        results[way] = statistics.median(job["wall_s"] for job in jobs), max(operations(jobs[-1]))
        print(f"{way:40} {results[way][0]:6.1f} s {results[way][1]:6} operations")
    return results


def draw(results: dict[str, tuple[float, int]], path: Path) -> None:
    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "jitstash", "font.size": 10})
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 2.1), sharey=True, layout="constrained")
    titles = {"Job time": "{:.1f} s", "Metadata operations for each node": "{:,.0f}"}
    for column, (panel, (title, form)) in enumerate(zip(panels, titles.items(), strict=True)):
        values = [result[column] for result in results.values()]
        bars = panel.barh(list(results), values, color=["#999999", "#999999", "#2f7fc1"])
        panel.bar_label(bars, [form.format(value) for value in values], padding=4)
        panel.set(xticks=[], xlim=(0, 1.2 * max(values)))
        panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def describe(results: dict[str, tuple[float, int]], page: Path) -> None:
    """Put the plot's figures into its alternative text."""
    shared, fresh, ours = results.values()
    text = (
        f"Job time: {shared[0]:.1f} s with Numba's cache on the shared file system, "
        f"{fresh[0]:.1f} s with a fresh directory in /tmp, {ours[0]:.1f} s with jitstash. "
        f"Metadata operations: {shared[1]:,}, {fresh[1]:,} and {ours[1]:,}"
    )
    page.write_text(re.sub(r"!\[.*\](?=\(alternatives\.svg\))", f"![{text}]", page.read_text()))


def main() -> int:
    if reason := Cluster.why_not():
        print(f"Skipped: {reason}.")
        return 0
    with tempfile.TemporaryDirectory() as root:
        results = measure(Cluster(root))
    draw(results, PROJECT / "docs/alternatives.svg")
    describe(results, PROJECT / "docs/performance.md")
    return 0


if __name__ == "__main__":
    sys.exit(main())
