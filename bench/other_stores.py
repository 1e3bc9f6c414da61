"""The stores that one would pick instead of jitstash, for stores.py.

Each has put(path, items) and get(path, keys), which both open and close the store. None is asked to
sync, since a cache may lose entries.
"""

import contextlib
import functools
import os
import sqlite3

import diskcache
import lmdb


def files_put(path, items):
    for key, value in items.items():
        name = f"{path}/{key}"
        with open(name + ".tmp", "wb", buffering=0) as f:
            f.write(value)
        os.replace(name + ".tmp", name)


def files_get(path, keys):
    for key in keys:
        with open(f"{path}/{key}", "rb", buffering=0) as f:
            yield f.read()


def sqlite_put(path, items, batch=False):
    with contextlib.closing(sqlite3.connect(f"{path}/db", isolation_level=None)) as db:
        db.execute("PRAGMA synchronous=OFF")
        db.execute("CREATE TABLE kv (k TEXT PRIMARY KEY, v BLOB)")
        if batch:
            db.execute("BEGIN")
        db.executemany("INSERT INTO kv VALUES (?, ?)", items.items())
        db.commit()


def sqlite_get(path, keys, batch=False):
    with contextlib.closing(sqlite3.connect(f"{path}/db", isolation_level=None)) as db:
        if batch:
            db.execute("BEGIN")
        for key in keys:
            yield db.execute("SELECT v FROM kv WHERE k = ?", (key,)).fetchone()[0]


def diskcache_put(path, items):
    with diskcache.Cache(path, sqlite_synchronous=0) as cache:
        for key, value in items.items():
            cache[key] = value


def diskcache_get(path, keys):
    with diskcache.Cache(path) as cache:
        for key in keys:
            yield cache[key]


def lmdb_put(path, items):
    with lmdb.open(path, map_size=1 << 28, sync=False, metasync=False) as env:
        for key, value in items.items():
            with env.begin(write=True) as txn:
                txn.put(key.encode(), value)


def lmdb_get(path, keys):
    with lmdb.open(path, readonly=True, lock=False) as env, env.begin() as txn:
        for key in keys:
            yield txn.get(key.encode())


PUT_AND_GET = {
    "files": (files_put, files_get),
    "sqlite": (sqlite_put, sqlite_get),
    "sqlite-1txn": (
        functools.partial(sqlite_put, batch=True),
        functools.partial(sqlite_get, batch=True),
    ),
    "diskcache": (diskcache_put, diskcache_get),
    "lmdb": (lmdb_put, lmdb_get),
}
