"""Chunk reads of a data loader, and the cost of a hit. Exits 1 on a missed target."""

import json
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import PROJECT, PYTHON, Site

ENV = {"PYTHONPATH": PROJECT / "tests/support"}
WHOLE, HALF = "176M", "72M"  # The volumes have 144 MiB.


def seconds_for_a_hit(volume: Any, chunks: int) -> float:
    """Return the least CPU time for a chunk of 128 KiB, in reads of that many chunks."""
    box = (slice(0, 64), slice(0, 64), slice(0, 32)) if chunks == 1 else (slice(None),) * 3
    times = []
    for _ in range(15):
        start = time.process_time()
        for _ in range(128 // chunks):
            volume[box]
        times.append((time.process_time() - start) / 128)
    return min(times)


def hits(url: str) -> None:
    """Time CloudVolume's own cache and the shared one in turn, and then four workers at once."""
    import jitstash
    from cloudvolume import CloudVolume

    volume = CloudVolume(url, lru_bytes=2**30)
    stock = [seconds_for_a_hit(volume, chunks) for chunks in (1, 32)]
    jitstash.enable()
    shared = [seconds_for_a_hit(volume, chunks) for chunks in (1, 32)]
    with multiprocessing.get_context("fork").Pool(4) as pool:
        together = max(pool.starmap(seconds_for_a_hit, [(volume, 32)] * 4))
    print(json.dumps([stock, shared, together]))


def main() -> int:
    with tempfile.TemporaryDirectory() as root:
        site, met = Site(root), True

        def load(limit: str | None, flags: str = "") -> dict[str, int]:
            command = (PYTHON, PROJECT / "bench/loader_job.py", f"{root}/data", *flags.split())
            run = site.call if limit is None else site.run
            result = json.loads(
                run(*command, env=ENV | {"JITSTASH_MEMORY_LIMIT": limit or ""}, timeout=900).stdout
            )
            result["rate"] = 100 * (1 - result["reads"] / result["needed"])
            print(
                f"{limit or 'stock':6} {flags:44}",
                f"{result['reads']:6} reads, {result['rate']:.1f}% hits",
                flush=True,
            )
            return result

        for flags in ("--lru-bytes 0", f"--lru-bytes {176 * 2**20 // 36 // 4}", "--preload"):
            load(None, flags)
        floor = load(WHOLE, "--workers 0")["reads"]
        for start in ("fork", "spawn", "forkserver"):
            for flags in ("", "--persistent", "--persistent --preload"):
                met &= load(WHOLE, f"--start {start} {flags}")["reads"] <= 1.1 * floor
        for skew in (0, 1):
            met &= (
                load(HALF, f"--skew {skew}")["rate"]
                >= load(HALF, f"--skew {skew} --workers 0")["rate"] - 3
            )
        load(HALF, "--own-volumes --persistent")

        stock, shared, together = json.loads(
            site.call(PYTHON, __file__, f"file://{root}/data/0").stdout
        )
        for chunks, theirs, ours in zip((1, 32), stock, shared, strict=True):
            print(
                f"a hit, in a read of {chunks}: {theirs * 1e6:.0f} us with CloudVolume's cache, "
                f"{ours * 1e6:.0f} us shared"
            )
            met &= ours <= 1.3 * theirs
        print(f"the same in each of four workers at once: {together * 1e6:.0f} us")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(hits(sys.argv[1]) if sys.argv[1:] else main())
