"""MemoryCache within one process."""

import collections
import dataclasses
import gc
import mmap
import pickle
import random
import sys
import threading
import weakref

import jitstash
import numpy as np
import pytest
from jitstash import MemoryCache, memory_usage, set_memory_limit
from jitstash._sizes import held_bytes
from rigs import PYTHON

MB = 10**6


@pytest.fixture(autouse=True)
def budget():
    set_memory_limit(100 * MB)
    gc.collect()


def charge(key, value):
    return max(256, 64 + held_bytes(key) + held_bytes(value))


def test_it_is_a_mutable_mapping_that_counts():
    cache = MemoryCache("mapping", limit=3 * 256)
    assert isinstance(cache, collections.abc.MutableMapping)
    cache.update({"a": 1, (1, "b"): 2}, c=None)
    assert cache == {"a": 1, (1, "b"): 2, "c": None}
    assert (cache["a"], cache.get("c", 5), cache.get("x"), cache.get("x", default=5)) == (
        (1, None, None, 5)
    )
    assert cache.setdefault(1.0, "one") == cache[1] == "one"
    assert (cache.hits, cache.misses, cache.evictions, cache.nbytes) == (3, 3, 1, 768)
    with pytest.raises(KeyError) as missing:
        cache[1, "b"]
    assert missing.value.args == ((1, "b"),)
    assert (cache.pop("a"), cache.pop("a", 7), list(cache.values())) == (1, 7, [None, "one"])
    del cache["c"]
    assert cache.popitem() == (1, "one")
    for action in (cache.popitem, lambda: cache.pop("a"), lambda: cache.__delitem__("a")):
        with pytest.raises(KeyError):
            action()


def test_a_name_opens_the_same_cache_with_the_smallest_limit_while_it_lives():
    cache = MemoryCache("name")
    cache.update(dict.fromkeys(range(10)))
    assert cache.limit is None
    assert (
        MemoryCache("name", limit=1024) is MemoryCache("name", 1e9) is MemoryCache("name") is cache
    )
    assert (cache.limit, len(cache)) == (1024, 4)
    assert MemoryCache() is not MemoryCache()
    cache.limit = 2048
    assert (cache.limit, len(cache)) == (2048, 4)
    cache["itself"] = [cache]
    del cache
    gc.collect()
    assert (memory_usage(), MemoryCache("name").limit) == (0, None)


@pytest.mark.parametrize(
    ("error", "words", "action"),
    [
        (TypeError, "name must be str", lambda: MemoryCache(2**30)),
        (TypeError, "number of bytes", lambda: MemoryCache(limit="1G")),
        (ValueError, "0 or more", lambda: MemoryCache(limit=-1)),
        (ValueError, "0 or more", lambda: set_memory_limit(float("nan"))),
        (ValueError, "write 500M", lambda: set_memory_limit("lots")),
        (ValueError, "write 500M", lambda: set_memory_limit("")),
        (TypeError, "must be a function", lambda: MemoryCache(getsizeof=3)),
        (ValueError, "0 or more", lambda: MemoryCache(getsizeof=lambda _: -1).update(a=1)),
        (TypeError, "number of bytes", lambda: MemoryCache(getsizeof=str).update(a=1)),
        (TypeError, "unhashable", lambda: MemoryCache().get([])),
        (TypeError, "takes a key", lambda: MemoryCache().get()),
    ],
)
def test_bad_input_is_named(error, words, action):
    with pytest.raises(error, match=words):
        action()


@pytest.mark.parametrize("limit", [MB, None])
def test_a_value_over_a_limit_evicts_nothing_but_its_keys_old_value(limit):
    set_memory_limit(2 * MB)
    cache = MemoryCache(limit=limit)
    cache.update(a=b"old", b=b"other")
    cache["a"] = bytes(limit or 2 * MB)
    assert (dict(cache), cache.evictions) == ({"b": b"other"}, 0)


def test_a_limit_of_zero_is_off():
    cache = MemoryCache(limit=0, getsizeof=lambda _: 0)
    cache["a"] = b""
    set_memory_limit(0)
    other = MemoryCache()
    other["a"] = b""
    assert len(cache) == len(other) == 0


def test_views_are_charged_for_the_buffers_that_they_keep_alive():
    cache, buffers = MemoryCache(limit=10 * MB), []
    for key in range(200):
        buffer = np.zeros(MB, np.uint8)
        cache[key] = buffer[:10]
        buffers.append(weakref.ref(buffer))
    assert len(cache) == sum(buffer() is not None for buffer in buffers) == 9


@dataclasses.dataclass
class Sample:
    image: object


class Holder:
    def __init__(self, image):
        self.image, self.program = image, sys.modules


class Slotted:
    __slots__ = ("__image", "program", "unset")

    def __init__(self, image):
        self.__image, self.program = image, sys.modules


class Described:
    nbytes = np.prod([1000, 1000])


def test_each_buffer_that_a_value_holds_counts_once():
    array, data = np.zeros(MB, np.uint8), bytes(MB)
    loop = [data]
    loop.append(loop)
    objects = np.empty(2, object)
    objects[0] = data
    values = [
        *(data, "x" * MB, bytearray(MB), memoryview(data)[:1], 256**933_333, loop, objects[1:]),
        *(array, array[::1000][:2], np.frombuffer(data, np.uint8, 4).reshape(2, 2)),
        *(np.zeros((50, 50, 50)), np.zeros((500, 500), "f4").T, np.zeros((), f"S{MB}")),
        np.frombuffer(bytearray(MB), np.uint8, 1),
        np.frombuffer(mmap.mmap(-1, MB), np.uint8, 1),
        np.lib.stride_tricks.sliding_window_view(array, 3)[:1],
        np.broadcast_to(array, (50, MB)),
        np.ma.masked_array(np.zeros(MB // 2, np.uint8), mask=True),
        *(("raw", data), ("numpy", array[:1]), (array[:1], array[1:2]), (data, data), (1, (data,))),
        *([[data]], {"a": {data: 1}}, {data}, collections.deque([array]), Sample([array])),
        *(Holder(array[:1]), Slotted(array[:1]), Described()),
    ]
    cache = MemoryCache()
    for index, value in enumerate(values * 2):
        cache["key", 1.5] = value
        assert 0.99 * MB < cache.nbytes == charge(("key", 1.5), value) < 1.01 * MB, index


def test_getsizeof_replaces_the_measuring():
    cache = MemoryCache(limit=10, getsizeof=len)
    cache.update(a="1234", b="1234", c="1234")
    assert (cache.nbytes, len(cache)) == (8, 2)


def test_a_pickle_has_the_name_and_limit_but_no_entries(site):
    cache = MemoryCache("pickled", limit=5 * MB, getsizeof=len)
    cache["a"] = bytes(MB)
    assert pickle.loads(pickle.dumps(cache)) is cache
    code = f"import pickle; c = pickle.loads({pickle.dumps(cache)}); c[1] = 'abc'; print(c)"
    expected = "<jitstash.MemoryCache 'pickled': 1 entries, 3 bytes, limit 5000000>\n"
    assert site.call(PYTHON, "-c", code).stdout == expected


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_agree_with_a_model(seed):
    rng, caches, models = random.Random(seed), {}, collections.defaultdict(dict)
    set_memory_limit(30_000)
    for _ in range(4000):
        name, key, action = rng.choice("abcd"), rng.randrange(30), rng.randrange(100)
        cache, model = caches.setdefault(name, MemoryCache(name)), models[name]
        if action < 50:
            model[key] = cache[key] = rng.randbytes(rng.randrange(3000))
            room = min(jitstash.memory_limit(), MB if cache.limit is None else cache.limit)
            assert (key in cache) == (charge(key, model[key]) <= room)
        elif action < 85:
            assert cache.get(key) is model.get(key)
        elif action < 94:
            assert cache.pop(key, None) is model.pop(key, None)
        elif action < 97:
            cache.resize(rng.randrange(30_000))
        elif action < 99:
            set_memory_limit(rng.randrange(50_000))
        else:
            del caches[name], models[name], cache
        for name, cache in caches.items():
            held = dict(cache.items())
            assert held.items() <= models[name].items()
            models[name] = held
            assert cache.nbytes == sum(charge(*entry) for entry in held.items())
            assert cache.limit is None or cache.nbytes <= cache.limit
        assert memory_usage() == sum(c.nbytes for c in caches.values()) <= jitstash.memory_limit()


@pytest.mark.parametrize("seed", range(3))
def test_objects_that_reenter_the_cache_or_raise_do_no_harm(seed, monkeypatch):
    rng, caches, depth, unraisable = random.Random(seed), [MemoryCache(), MemoryCache()], 0, set()
    monkeypatch.setattr(sys, "unraisablehook", lambda report: unraisable.add(report.exc_type))
    alive = weakref.WeakSet()
    set_memory_limit(5000)

    def operate():
        index, key, action = rng.randrange(2), Unruly(rng.randrange(12)), rng.randrange(100)
        if action < 55:
            caches[index][key] = Unruly(key.number)
        elif action < 90:
            found = (caches[index].get if action < 80 else caches[index].pop)(key, key)
            assert found.number == key.number
        elif action < 93:
            caches[index].clear()
        elif action < 98:
            caches[index].resize(rng.randrange(5000))
        else:
            caches[index] = MemoryCache()
        assert memory_usage() <= 5000

    def misbehave():
        nonlocal depth
        if depth < 3 and rng.random() < 0.02:
            raise ZeroDivisionError
        if depth < 3 and rng.random() < 0.2:
            depth += 1
            try:
                operate()
            finally:
                depth -= 1

    class Token:
        pass

    class Unruly:
        def __init__(self, number):
            self.number, self.token = number, Token()
            alive.add(self.token)

        def __hash__(self):
            misbehave()
            return self.number % 3

        def __eq__(self, other):
            misbehave()
            return self.number == other.number

        def __sizeof__(self):
            misbehave()
            return 100

        def __del__(self):
            misbehave()

    raised = 0
    for _ in range(5000):
        try:
            operate()
        except ZeroDivisionError:
            raised += 1
        depth = 9
        assert memory_usage() == sum(cache.nbytes for cache in caches)
        assert all(len(cache) == len({key.number for key in cache}) for cache in caches)
        depth = 0
    depth = 9
    caches.clear()
    gc.collect()
    assert raised > 100
    assert (unraisable, memory_usage(), len(alive)) == ({ZeroDivisionError}, 0, 0)


def test_threads_read_only_what_was_stored_under_the_key():
    set_memory_limit(50_000)
    wrong, start, shared = [], threading.Barrier(8), MemoryCache("0")

    def work(seed):
        rng = random.Random(seed)
        start.wait()
        for _ in range(5000):
            cache, key = MemoryCache(rng.choice("012")), rng.randrange(200)
            if cache.setdefault(key, [key, bytes(key)])[0] != key or memory_usage() > 50_000:
                wrong.append(key)
        wrong.extend(key for key, value in shared.items() if value[0] != key)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(8)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)
    assert (wrong, memory_usage()) == ([], shared.nbytes)


def hit_ratio(cache, keys):
    before = cache.hits
    for key in keys:
        cache.setdefault(key)
    return (cache.hits - before) / len(keys)


@pytest.mark.parametrize("room", [40, 1100])
@pytest.mark.parametrize("own_limit", [True, False])
def test_epochs_over_more_than_fits_mostly_hit_and_so_do_later_ones_over_other_data(
    room, own_limit
):
    def ratios():
        cache = MemoryCache()
        (cache.resize if own_limit else set_memory_limit)(room * 256)
        epochs = (range(room * 5 // 4), range(MB, MB + room * 5 // 4), range(-room // 2, 0))
        return [hit_ratio(cache, [*keys] * 20) for keys in epochs]

    # Each cache salts its hashes, and in about one small cache of a hundred many ghosts collide.
    first, second, fitting = np.median([ratios() for _ in range(15)], axis=0)
    assert first >= 0.6
    assert second >= 0.55
    assert fitting >= 0.75


def test_a_scan_through_another_cache_leaves_what_is_in_use():
    set_memory_limit(100 * 256)
    used, scanned = MemoryCache(), MemoryCache()
    hit_ratio(used, [*range(50)] * 2)
    hit_ratio(scanned, range(10_000))
    assert len(used) == 50
