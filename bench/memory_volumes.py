"""216 CloudVolumes under a budget of 256 MiB, and without jitstash. Exits 1 on a missed target."""

import json
import multiprocessing
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from chunk_counts import resident_in_group_file
from rigs import PYTHON, Site

VOLUMES, SHAPE, WORKERS, MIB = 216, (256, 256, 160), 8, 2**20  # 10 MiB each
# Chunks of 5 KB to 1 MiB, most of which are no whole number of pages.
CHUNK_SIZES = (
    [64, 64, 16],
    [128, 128, 64],
    [50, 50, 10],
    [25, 25, 8],
    [100, 100, 40],
    [64, 64, 64],
)
LIMIT = 256 * MIB


def memory(field: str, file: str = "status") -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


def read_all(handles: list[Any], seeds: range) -> None:
    from volumes import holds, voxels

    for seed in seeds:
        if not holds(handles[seed], voxels(seed, SHAPE)):
            sys.exit(f"volume {seed} has wrong voxels")


def with_workers(handles: list[Any]) -> list[tuple[int, int]]:
    """Return each process's cached bytes and proportional set size, while all are alive."""
    import jitstash

    context = multiprocessing.get_context("fork")
    barrier, results = context.Barrier(WORKERS + 1, timeout=600), context.SimpleQueue()

    def report() -> None:
        barrier.wait()
        results.put((jitstash.memory_usage(), memory("Pss", "smaps_rollup")))
        barrier.wait()

    def work(index: int) -> None:
        read_all(handles, range(index, VOLUMES, WORKERS))
        report()

    workers = [context.Process(target=work, args=(index,)) for index in range(WORKERS)]
    for worker in workers:
        worker.start()
    report()
    for worker in workers:
        worker.join()
    return [results.get() for _ in range(WORKERS + 1)]


def job(role: str, directory: str) -> None:
    from cloudvolume import CloudVolume
    from volumes import make_volume

    if role == "write":
        for seed in range(VOLUMES):
            make_volume(
                f"{directory}/{seed}",
                seed,
                SHAPE,
                chunk_size=CHUNK_SIZES[seed % 6 if seed % 36 < 6 else seed % 2],
            )
        return
    before = memory("VmRSS")
    handles = [CloudVolume(f"file://{directory}/{n}", lru_bytes=2**30) for n in range(VOLUMES)]
    read_all(handles, range(VOLUMES))
    result = {
        "growth": memory("VmHWM") - before + resident_in_group_file(),
        "cached": sum(h.image.lru.nbytes for h in handles),
    }
    workers = with_workers(handles) if role == "fork" else []
    shared = resident_in_group_file()
    print(json.dumps({**result, "before": before, "workers": workers, "shared": shared}))


def main() -> int:
    with tempfile.TemporaryDirectory() as root:
        site, script = Site(root), str(Path(__file__).resolve())
        site.call(PYTHON, script, "write", root, timeout=1800)
        stock = json.loads(site.call(PYTHON, script, "read", root, timeout=1800).stdout)
        off, ours = (
            json.loads(site.python(script, "fork", root, env=env, timeout=1800).stdout)
            for env in ({"JITSTASH_MEMORY_LIMIT": limit} for limit in (0, "256M"))
        )
    for title, result in (("stock", stock), ("limit 0", off), ("limit 256M", ours)):
        print(
            f"{title}: {result['cached'] / MIB:.0f} MiB cached; peak resident memory grew by "
            f"{result['growth'] / MIB:.0f} MiB, {result['growth'] / LIMIT:.2f}x 256M"
        )
        if result["workers"]:
            cached, resident = zip(*result["workers"], strict=True)
            result["whole"] = sum(resident) + result["shared"] - result["before"]
            print(
                f"  with {WORKERS} forked workers: {sum(cached) / MIB:.1f} MiB cached; their "
                f"PSS and the shared file grew by {result['whole'] / MIB:.0f} MiB"
            )
    cost = max(ours["growth"], ours["whole"] - off["whole"])
    return 0 if cost <= 1.2 * LIMIT and sum(cached) <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(job(*sys.argv[1:]) if sys.argv[1:] else main())
