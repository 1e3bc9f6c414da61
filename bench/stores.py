"""Reading 1,000 entries of 20 KB, beside the stores that one would pick instead.

Each read is a new process, timed from opening the store to its last value.
Exits 1 if a target is missed.
"""

import hashlib
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import JITSTASH, PYTHON, Cluster, Site

STORES = ("jitstash", "lmdb", "files", "sqlite", "sqlite-1txn", "diskcache")
ROUNDS = 21
# This is the least speed, as a part of LMDB's, for each kind of entry. A random one has 10 to
# 30 KB. A padded one has 8 KB of random bytes, and then zeros.
TARGETS = {"random": 0.5, "padded": 0.7}
FETCHED = "jitstash, fetched"  # Its node got the entries from the tier, and did not make them.


def dataset(kind: str) -> dict[str, bytes]:
    chance = random.Random(0)
    keys = (hashlib.sha256(b"%d" % number).hexdigest() for number in range(1000))
    if kind == "padded":
        return {key: chance.randbytes(8000) + bytes(12_000) for key in keys}
    return {key: chance.randbytes(chance.randint(10_000, 30_000)) for key in keys}


def work(store: str, action: str, path: str, kind: str) -> None:
    import jitstash
    from other_stores import PUT_AND_GET

    def put(_, items):
        cache = jitstash.Cache("bench")
        for key, value in items.items():
            cache.put(key.encode(), value)

    def get(_, keys):
        cache = jitstash.Cache("bench")
        for key in keys:
            yield cache.get(key.encode())

    put, get = (put, get) if store == "jitstash" else PUT_AND_GET[store]
    items = dataset(kind)
    if action == "put":
        Path(path).mkdir()
        return put(path, items)
    keys = sorted(items)
    start = time.perf_counter()
    size = sum(map(len, get(path, keys)))
    seconds = time.perf_counter() - start
    assert size == sum(map(len, items.values()))
    assert list(get(path, keys)) == [items[key] for key in keys]
    return print(json.dumps({"seconds": seconds}))


def command(store: str, action: str, directory: Path, kind: str = "random") -> tuple[object, ...]:
    launcher = (JITSTASH, "run", "--") if store == "jitstash" else ()
    return (*launcher, PYTHON, __file__, store, action, directory / store, kind)


def on_a_warm_node(kind: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as root:
        site, shuffler = Site(root), random.Random(0)
        readers = {store: (store, "a") for store in STORES} | {FETCHED: ("jitstash", "b")}
        times: dict[str, list[float]] = {name: [] for name in readers}
        for store in STORES:
            site.call(*command(store, "put", site.root, kind), node="a")
        site.call(*command("jitstash", "get", site.root, kind), node="b")
        for _ in range(ROUNDS):
            for name in shuffler.sample(list(readers), len(readers)):
                store, node = readers[name]
                output = site.call(*command(store, "get", site.root, kind), node=node).stdout
                times[name].append(json.loads(output)["seconds"])
    return {store: statistics.median(seconds) for store, seconds in times.items()}


def on_a_fresh_node() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as root:
        cluster, times = Cluster(root), {}
        for store in ("jitstash", "files", "diskcache"):
            words = {
                action: command(store, action, cluster.shared / "scratch")
                for action in ("put", "get")
            }
            cluster.job(*words["put"], uid=0)
            jobs = [
                cluster.job(*words["get"], uid=0, flags=["--latency-ms", 0.5]) for _ in range(3)
            ]
            times[store] = statistics.median(job["ranks"][0]["json"]["seconds"] for job in jobs)
    return times


def show(title: str, times: dict[str, float]) -> dict[str, float]:
    print(title)
    ours = max(times["jitstash"], times.get(FETCHED, 0))
    ratios = {store: seconds / ours for store, seconds in times.items()}
    for store, seconds in times.items():
        print(f"  {store:18} {seconds * 1e3:8.1f} ms {ratios[store]:7.2f}x")
    return ratios


def main() -> int:
    met = True
    for kind, target in TARGETS.items():
        title = (
            f"On a warm node, {kind} entries (targets: above 1, and for lmdb at least {target}):"
        )
        warm = show(title, on_a_warm_node(kind))
        met &= warm["lmdb"] >= target and min(warm[store] for store in STORES[2:]) > 1
    if reason := Cluster.why_not():
        print(f"Skipped the fresh node: {reason}.")
    else:
        fresh = show("On a fresh node, 0.5 ms from the server (target: 10):", on_a_fresh_node())
        met &= min(fresh["files"], fresh["diskcache"]) >= 10
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(work(*sys.argv[1:]) if sys.argv[1:] else main())
