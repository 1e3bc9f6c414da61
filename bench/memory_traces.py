"""MemoryCache's hit ratio against LRU's. Exits 1 if a target is missed."""

import array
import collections
import lzma
import sys
from collections.abc import Sequence
from pathlib import Path

import jitstash

# The traces are other people's data, and are kept outside the repository.
TRACES = Path(__file__).resolve().parents[2] / "shared/traces"


def of_lru(trace: Sequence[int], room: int) -> float:
    cache: collections.OrderedDict[int, None] = collections.OrderedDict()
    hits = 0
    for key in trace:
        if key in cache:
            hits += 1
            cache.move_to_end(key)
        else:
            cache[key] = None
            if len(cache) > room:
                cache.popitem(last=False)
    return hits / len(trace)


def of_jitstash(trace: Sequence[int], room: int, caches: int) -> float:
    """Spread the keys over the caches, which have no limits but the budget."""
    jitstash.set_memory_limit(room)
    parts = [jitstash.MemoryCache(getsizeof=lambda _: 1) for _ in range(caches)]
    for key in trace:
        cache = parts[key % caches]
        if cache.get(key) is None:
            cache[key] = True
    return sum(cache.hits for cache in parts) / len(trace)


def compare(title: str, trace: Sequence[int], room: int, least: float = 0) -> bool:
    lru, one, many = of_lru(trace, room), of_jitstash(trace, room, 1), of_jitstash(trace, room, 216)
    print(f"{title}: LRU {lru:.1%}, one cache {one:.1%}, 216 caches {many:.1%}")
    return min(one, many) >= max(lru, least)


def main() -> int:
    met = [
        compare(f"20 epochs, room for {room}", [*range(room * 5 // 4)] * 20, room, least=0.5)
        for room in (40, 100, 1000, 1024, 1100, 20_000)
    ]
    files = sorted(TRACES.glob("*.trace.xz"))
    if not files:
        print("skipped the traces: ../shared/traces is not there")
    for file in files:
        trace = array.array("I", lzma.decompress(file.read_bytes()))
        if sys.byteorder == "little":
            trace.byteswap()
        for share in (0.05, 0.10, 0.25):
            title = f"{file.name.partition('.')[0]}, room for {share:.0%}"
            met.append(compare(title, trace, int(share * len(set(trace)))))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
