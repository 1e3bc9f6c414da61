"""MemoryCache from Python against cachebox and a dict. Exits 1 if a target is missed."""

import random
import sys
import time
from collections.abc import Callable
from typing import Any

import cachebox
import jitstash
import numpy as np

ENTRIES, VALUE_BYTES, OPERATIONS, ROUNDS = 1000, 20_000, 100_000, 30
ROOM = ENTRIES * (VALUE_BYTES + 400)
RESIDENT = [f"chunk/{i}" for i in range(ENTRIES)]
HITS = random.Random(0).choices(RESIDENT, k=OPERATIONS)
EQUAL_HITS = ["".join(key) for key in HITS]  # Not the very objects that were stored.
NEW = [f"new/{i}" for i in range(OPERATIONS)]

SIZERS = {bytes: lambda _, value: len(value), np.ndarray: lambda _, value: value.nbytes}
CACHES: dict[str, Callable[[type], Any]] = {
    "dict": lambda _: {},
    "cachebox": lambda kind: cachebox.LRUCache(ROOM, getsizeof=SIZERS[kind]),
    "jitstash": lambda _: jitstash.MemoryCache(limit=ROOM),
}


def subscripts(cache: Any, _: object) -> None:
    for key in HITS:
        cache[key]


def equal_subscripts(cache: Any, _: object) -> None:
    for key in EQUAL_HITS:
        cache[key]


def gets(cache: Any, _: object) -> None:
    for key in HITS:
        cache.get(key)


def sets(cache: Any, value: object) -> None:
    # A dict would only grow, so it overwrites.
    for key in HITS if type(cache) is dict else NEW:
        cache[key] = value


# The title, the work, the value, and how much faster than cachebox it must be. Hits aim for 1.3.
CASES = [
    ("hit, cache[key]", subscripts, bytes(VALUE_BYTES), 1),
    ("hit, an equal key", equal_subscripts, bytes(VALUE_BYTES), 1),
    ("hit, cache.get(key)", gets, bytes(VALUE_BYTES), 1),
    ("set and evict, bytes", sets, bytes(VALUE_BYTES), 1.5),
    ("set and evict, an array", sets, np.zeros(VALUE_BYTES, np.uint8), 1.5),
]


def nanoseconds(make: Callable[..., Any], work: Callable[[Any, Any], None], value: object) -> float:
    cache = make(type(value))
    for key in RESIDENT:
        cache[key] = value
    start = time.process_time()
    work(cache, value)
    seconds = time.process_time() - start
    assert ENTRIES <= len(cache) <= ENTRIES * 1.02
    return seconds / OPERATIONS * 1e9


def main() -> int:
    jitstash.set_memory_limit(2 * ROOM)
    print(f"CPU ns for each operation, loop included; cachebox {cachebox.__version__}")
    met = []
    for title, work, value, target in CASES:
        rounds = [
            [nanoseconds(make, work, value) for make in CACHES.values()] for _ in range(ROUNDS)
        ]
        best = dict(zip(CACHES, map(min, zip(*rounds, strict=True)), strict=True))
        ratio = best["cachebox"] / best["jitstash"]
        times = ", ".join(f"{name} {ns:.0f}" for name, ns in best.items())
        print(f"{title}: {times}; {ratio:.2f}x (at least {target})")
        met.append(ratio >= target)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
