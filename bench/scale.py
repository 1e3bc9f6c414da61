"""Many simulated nodes, with a light client. Exits 1 if a target is missed."""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import CLIENT, JITSTASH, PYTHON, Cluster, files_in, operations, packs_in


def job(cluster: Cluster, keys: str, **options: object) -> dict:
    script = f'exec {JITSTASH} run -- {PYTHON} -c "$0" {keys}'
    report = cluster.job("sh", "-c", script, CLIENT, **options)
    assert report["ok"], report["ranks"]
    return report


def is_warm(report: dict) -> bool:
    return all(rank["last_line"] == "compiled:" for rank in report["ranks"])


def equal_entries(cluster: Cluster) -> bool:
    print("Operations on the tier, with 20 equal entries on each node.")
    print('"cold, most" is without the usage record of the first node:')
    print(" nodes  cold, most  cold, mean  warm, first  warm, others  packs")
    rows = []
    for nodes in (4, 16, 64):
        shutil.rmtree(cluster.tier, ignore_errors=True)
        keys = " ".join(f"k{n}:20000" for n in range(20))
        cold, warm = (job(cluster, keys, nodes=nodes) for _ in range(2))
        first, *others = operations(warm)
        # The first node also leaves the usage record, and wins the claim only by chance. The
        # record's cost is the difference of the warm figures, which must not grow at all.
        publishing = operations(cold)
        publishing[0] -= first - max(others)
        rows.append((max(publishing), first, max(others), is_warm(warm)))
        mean, packs = sum(operations(cold)) / nodes, len(packs_in(cluster.tier))
        print(f"{nodes:6} {rows[-1][0]:11} {mean:11.1f} {first:12} {max(others):13} {packs:6}")
    # Which node wins the claim, and who finds which directory made, varies from run to run.
    return all(row[0] <= 1.25 * rows[0][0] and row[1:] == (*rows[0][1:3], True) for row in rows)


def disjoint_entries(cluster: Cluster) -> bool:
    keys = " ".join(f"$SLURM_NODEID-{n}:20000" for n in range(5))
    written = job(cluster, keys, nodes=64)["areas"]["scratch"]["write_bytes"]
    packs = packs_in(cluster.tier)
    ratio = written / sum(pack.stat().st_size for pack in packs)
    after = job(cluster, " ".join(f"{node}-{n}:20000" for node in range(64) for n in range(5)))
    print(
        f"\n64 nodes with 5 entries each: {len(packs)} packs, "
        f"{ratio:.1f} bytes written for each stored (at most 5); "
        f"the next job hits all: {is_warm(after)}"
    )
    return ratio <= 5 and is_warm(after)


def staggered_ranks(cluster: Cluster) -> bool:
    script = f'{PYTHON} -c "$0" rank$SLURM_PROCID; sleep $((2 + SLURM_PROCID / 4)).$SLURM_PROCID'
    assert cluster.job(JITSTASH, "run", "--", "sh", "-c", script, CLIENT, ranks=32)["ok"]
    print(f"32 ranks of one node that end at different times: {len(packs_in(cluster.tier))} pack")
    return len(packs_in(cluster.tier)) == 1


def job_array(cluster: Cluster) -> bool:
    last = job(cluster, " ".join(cluster.job_array(200)))
    packs, files, [count] = (
        len(packs_in(cluster.tier)),
        len(files_in(cluster.tier)),
        operations(last),
    )
    print(
        f"A job array of 200 tasks: {packs} packs (at most 10), {files} files (50); "
        f"a further task hits all: {is_warm(last)}, with {count} operations (30)"
    )
    return packs <= 10 and files <= 50 and count <= 30 and is_warm(last)


def main() -> int:
    if reason := Cluster.why_not():
        print(f"Skipped: {reason}.")
        return 0
    met = True
    for measure in (equal_entries, disjoint_entries, staggered_ranks, job_array):
        with tempfile.TemporaryDirectory() as root:
            met &= measure(Cluster(root))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
