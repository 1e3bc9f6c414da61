"""One job of the soak: `soak_client.py (read | write) KEY...`. It prints what it saw."""

import hashlib
import sys

import jitstash


def value_of(key):
    """Return from 0 to about 64 KiB, which compress for one key in two."""
    low, high, kind = hashlib.sha256(key.encode()).digest()[:3]
    size = low * high
    return hashlib.shake_128(key.encode()).digest(size) if kind % 2 else key.encode() * (size // 9)


def cache_for(key):
    return jitstash.Cache(f"soak-{sum(key.encode()) % 2}")


def main(role, *keys):
    hits = wrong = 0
    for key in keys:
        cache, expected = cache_for(key), value_of(key)
        value = cache.get(key.encode())
        hits += value is not None
        if value is None and role == "write":
            value = cache.get_or_compute(key.encode(), lambda made=expected: made)
        wrong += value not in (None, expected)
    print(hits, wrong, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
