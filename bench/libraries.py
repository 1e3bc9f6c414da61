"""CPU time of twenty libraries under JITSTASH_CACHE=all on a fresh node, against Numba's own cache.

Usage: libraries.py [LIBRARY...]. With none it runs all, and draws docs/libraries.svg. It exits 1 if
a target is missed.
"""

import collections
import importlib.metadata
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from library_jobs import JOBS
from rigs import PROJECT, Site

LEAST_GONE, MOST_BELOW_THAT = 0.95, 2
MARKED = ("umap", "librosa")  # Their warm start may take no longer than with Numba's own cache.
MOST_COLD_COST = 1.1
SHORT = 5  # In a job of fewer seconds, that cost is mostly the adapter's fixed 0.15 s.
HEADING = "| | Stock cold | Stock warm | Warm | Second call | Cold | Loading | Compile time gone |"
ROUNDS = 5
# Bytecode is cached, as it is in any install.
COMMON = {"PYTHONDONTWRITEBYTECODE": ""}


class Row(NamedTuple):
    """Holds CPU seconds, but for the last three."""

    stock_cold: float
    stock_warm: float
    warm: float
    second_call: float
    cold: float
    loading: float  # A warm run spends these in Numba's set-up, and in checks and loads.
    gone: float  # This is the part of the cold compile time that a warm run does not spend.
    is_same: bool
    remaining: collections.Counter[str]  # A warm run has so many compiles for each reason.


def timed(run: Callable[[], subprocess.CompletedProcess[str]]) -> dict[str, Any]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = run()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    output = json.loads(result.stdout.splitlines()[-1])
    return output | {"seconds": seconds - output.get("again", 0)}


def median(runs: list[dict[str, Any]], name: str) -> float:
    return statistics.median(run[name] for run in runs)


def measure(name: str, site: Site, variables: dict[str, object]) -> Row:
    job = (PROJECT / "bench/run_library_job.py", name)
    # Some libraries keep settings and fonts below home.
    own = COMMON | variables | {"HOME": site.root}

    def stock(*flags: str) -> dict[str, Any]:
        cache = {"NUMBA_CACHE_DIR": site.root / "stock"}
        return timed(lambda: site.stock(*job, *flags, env=own | cache, timeout=1200))

    def ours() -> dict[str, Any]:
        return timed(lambda: site.python(*job, env=own | {"JITSTASH_CACHE": "all"}, timeout=1200))

    stock_cold, cold = stock("--again"), ours()
    published = site.packs()
    # They take turns, so that a busy machine slows both alike. A slow one is run once.
    stock_warm, warm = [stock()], [ours()]
    for _ in range(ROUNDS - 1):
        if stock_warm[0]["seconds"] < 1.5 * warm[0]["seconds"]:
            stock_warm.append(stock())
        warm.append(ours())
    assert site.packs() == published, "a warm run has added to the tier"
    explained = site.json("explain")["compiled"]
    return Row(
        stock_cold=stock_cold["seconds"],
        stock_warm=median(stock_warm, "seconds"),
        warm=median(warm, "seconds"),
        second_call=stock_cold["again"],
        cold=cold["seconds"],
        loading=median(warm, "locked") - median(warm, "passes"),
        gone=1 - median(warm, "passes") / stock_cold["passes"],
        is_same=len({run["checksum"] for run in (stock_cold, cold, *stock_warm, *warm)}) == 1,
        remaining=collections.Counter(f"{one['reason']}: {one['detail']}" for one in explained),
    )


def show(name: str, row: Row) -> None:
    version = importlib.metadata.version({"umap": "umap-learn"}.get(name, name))
    times = " | ".join(f"{seconds:.2f}" for seconds in row[:6])
    print(f"| {name} {version} | {times} | {row.gone:.0%} |", flush=True)
    for reason, count in row.remaining.items():
        print(f"    {count} compiled, {reason}")


def missed_targets(rows: dict[str, Row]) -> list[str]:
    missed = [f"{name} gives other results" for name, row in rows.items() if not row.is_same]
    below = [name for name, row in rows.items() if row.gone < LEAST_GONE]
    if len(below) > MOST_BELOW_THAT:
        missed.append(f"under {LEAST_GONE:.0%} of the compile time is gone for {', '.join(below)}")
    for name, row in rows.items():
        if name in MARKED and row.warm > row.stock_warm:
            missed.append(f"{name} starts more slowly than with Numba's own cache")
        if row.stock_cold >= SHORT and row.cold > MOST_COLD_COST * row.stock_cold:
            missed.append(
                f"a cold run of {name} takes {row.cold / row.stock_cold:.2f} times as long"
            )
    return missed


def draw(rows: dict[str, Row], path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "jitstash", "font.size": 10})
    figure, panel = pyplot.subplots(figsize=(9, 6), layout="constrained")
    names = sorted(rows, key=lambda name: rows[name].stock_cold)
    marks = {
        "Second call in one process": ("second_call", "|", "#555555"),
        "jitstash, fresh node": ("warm", "o", "#2f7fc1"),
        "Numba's cache, warm": ("stock_warm", "x", "#d9822b"),
        "Numba's cache, cold": ("stock_cold", "s", "#999999"),
    }
    for order, (label, (field, marker, color)) in enumerate(marks.items()):
        seconds = [max(getattr(rows[name], field), 0.001) for name in names]
        panel.scatter(seconds, names, marker=marker, color=color, label=label, zorder=9 - order)
    panel.set(xscale="log", xlabel="CPU seconds for the whole job")
    panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    panel.grid(color="#eeeeee")
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(marks), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> int:
    print(HEADING)
    rows = {}
    for name in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as root:
            rows[name] = measure(name, Site(root), {})
        show(name, rows[name])
    if not sys.argv[1:]:
        draw(rows, PROJECT / "docs/libraries.svg")
    missed = missed_targets(rows)
    for target in missed:
        print(f"Missed: {target}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
