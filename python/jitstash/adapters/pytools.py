"""Keeps pytools' write-once dictionaries in jitstash: PyOpenCL's launch stubs, and loopy's caches.

The class stays, for those who have imported or extended it. Its methods turn to `_Entries` unless
the program chose the dictionary's directory. Mutable dictionaries are user data, and stay as is.
"""

from __future__ import annotations

import functools
import gc
import hashlib
import inspect
import itertools
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from .._attach import after_import, encode, is_imported
from .store import Store, store_for

_MODULE = "pytools.persistent_dict"
_METHODS = (
    *("store", "fetch", "clear", "clear_in_mem_cache", "nbytes"),
    *("keys", "values", "items", "__len__", "__del__"),
)
_ENTRIES = "_jitstash_entries"
_DEFAULT_IN_MEMORY = 256


def attach() -> None:
    after_import(_MODULE, functools.partial(_patch, adopt=is_imported(_MODULE)))


def _patch(adopt: bool) -> None:
    module: Any = sys.modules[_MODULE]
    cls = module.WriteOncePersistentDict
    stock_init = cls.__init__
    signature = inspect.signature(stock_init)
    _ = module.KeyBuilder, module.NoSuchEntryError, module.ReadOnlyEntryError, cls.store, cls.fetch

    @functools.wraps(stock_init)
    def init(self: Any, *args: object, **kwargs: object) -> None:
        given = signature.bind(self, *args, **kwargs).arguments
        if given.get("container_dir") is not None:
            stock_init(self, *args, **kwargs)
            return
        self.identifier = given["identifier"]
        self.key_builder = given.get("key_builder") or module.KeyBuilder()
        self.container_dir = self.filename = "jitstash"  # Messages name them.
        in_memory = given.get("in_mem_cache_size", _DEFAULT_IN_MEMORY)
        # loopy knows a function whose results it keeps only by its name.
        memoized = self.identifier.startswith("loopy-memoize-") and sys._getframe(1).f_locals
        origin = _source_digest(memoized.get("func")) if memoized else ""
        setattr(self, _ENTRIES, _Entries(self.identifier, self.key_builder, in_memory, origin))

    for name in _METHODS:
        if hasattr(cls, name):
            setattr(cls, name, _redirected(name, getattr(cls, name)))
    cls.__init__ = init
    if adopt:
        _adopt_those_of_frameworks(cls)


def _redirected(name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def method(self: Any, *args: object, **kwargs: object) -> Any:
        if (entries := vars(self).get(_ENTRIES)) is None:
            return stock(self, *args, **kwargs)
        kwargs.pop("_stacklevel", None)
        return None if name == "__del__" else getattr(entries, name)(*args, **kwargs)

    return method


def _adopt_those_of_frameworks(cls: type) -> None:
    """Take over what PyOpenCL and loopy opened at an import that came before enable()."""
    for one in gc.get_referrers(cls):
        name = one.identifier if type(one) is cls else ""  # type: ignore[attr-defined]
        if name.startswith(("pyopencl-", "loopy-")) and not name.startswith("loopy-memoize-"):
            setattr(one, _ENTRIES, _Entries(name, one.key_builder, _DEFAULT_IN_MEMORY, ""))


def _source_digest(function: Any) -> str:
    """Return what tells the function from others of its name, and from its earlier self."""
    try:
        source = inspect.getsource(sys.modules[function.__module__])
    except (AttributeError, KeyError, OSError, TypeError):
        source = repr((time.time_ns(), id(function)))  # Unknown code: no other process finds it.
    return hashlib.sha256(encode(source)).hexdigest()


class _Entries:
    """One dictionary. It can list only what this process has stored or fetched."""

    def __init__(
        self, identifier: str, key_builder: Callable[[Any], str], in_memory: int, origin: str
    ) -> None:
        self._module: Any = sys.modules[_MODULE]
        self._identifier, self._hash = identifier, key_builder
        if identifier.startswith("pyopencl-"):  # It keeps its identifiers across releases.
            origin = getattr(sys.modules.get("pyopencl"), "VERSION_TEXT", "")
        self._notes = {"version": sys.version_info[:], "source": origin}  # Values hold bytecode.
        self._generation: int | None = None
        # The program may read back what it stored, though storage has failed or is turned off.
        self._stored: dict[str, bytes] = {}
        self._known: dict[str, int] = {}  # The sizes of those, and of the fetched ones.
        self._missed = ("", 0.0)
        self._load = functools.lru_cache(in_memory)(self._unpickle)

    def fetch(self, key: object) -> Any:
        digest = self._hash(key)
        try:
            stored_key, value = self._load(digest)
        except KeyError:
            self._known.pop(digest, None)
            self._missed = (digest, time.perf_counter())
            raise self._module.NoSuchEntryError(key) from None
        if stored_key != key:
            raise self._module.NoSuchEntryCollisionError(key)
        return value

    def store(self, key: object, value: object, _skip_if_present: bool = False) -> None:
        digest = self._hash(key)
        missed, since = self._missed
        # Another rank may have stored it since this one missed it, which is no overwriting.
        if digest in self._known or not (missed == digest or self._lacks(digest)):
            if _skip_if_present:
                return
            raise self._module.ReadOnlyEntryError(key)
        self._stored[digest] = entry = pickle.dumps((key, value))
        self._known[digest] = len(entry)
        seconds = time.perf_counter() - since if missed == digest else 0
        named = isinstance(key, tuple) and key and isinstance(key[0], str)
        label = f"{key[0][:60]} ({self._identifier})" if named else self._identifier  # type: ignore[index]
        notes = {**self._notes, "options": digest}
        _store().put(
            self._key(self._present_generation(), digest), entry, label, seconds, notes=notes
        )

    def clear(self) -> None:
        """Entries cannot be removed, so leave a mark that makes all readers use other keys."""
        self._generation = None
        generation = self._present_generation()
        _store().put(self._key(generation, "cleared"), b"", f"{self._identifier} was cleared", 0)
        self._generation = generation + 1
        self._stored.clear()
        self._known.clear()
        self.clear_in_mem_cache()

    def clear_in_mem_cache(self) -> None:
        self._load.cache_clear()

    def nbytes(self) -> int:
        return sum(self._known.values())

    def items(self) -> Iterator[tuple[Any, Any]]:
        return map(pickle.loads, filter(None, map(self._entry, list(self._known))))

    def keys(self) -> Iterator[Any]:
        return (key for key, _ in self.items())

    def values(self) -> Iterator[Any]:
        return (value for _, value in self.items())

    def __len__(self) -> int:
        return len(self._known)

    def _key(self, generation: int, digest: str) -> bytes:
        return encode(repr((self._identifier, self._notes, generation, digest)))

    def _present_generation(self) -> int:
        if self._generation is None:
            marks = (_store().get(self._key(n, "cleared")) for n in itertools.count())
            self._generation = next(n for n, mark in enumerate(marks) if mark is None)
        return self._generation

    def _lacks(self, digest: str) -> bool:
        try:
            self._load(digest)
        except KeyError:
            return True
        return False

    def _entry(self, digest: str) -> bytes | None:
        key = self._key(self._present_generation(), digest)
        return self._stored.get(digest) or _store().get(key)

    def _unpickle(self, digest: str) -> Any:
        if (entry := self._entry(digest)) is None:
            raise KeyError(digest)
        try:
            pair = pickle.loads(entry)
        except Exception as error:  # Its writer had other versions of some package.
            raise KeyError(digest) from error
        self._known[digest] = len(entry)
        return pair


def _store() -> Store:
    version = getattr(sys.modules["pytools"], "__version__", "old")
    return store_for(f"pytools-{version}-k1")
