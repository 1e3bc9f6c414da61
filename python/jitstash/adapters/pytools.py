"""Keeps the caches of PyOpenCL and loopy in jitstash. They are pytools' write-once dictionaries.

The class stays, and its methods call `_Entries` for those dictionaries. Any other is a program's
own data, and is left as it is.
"""

from __future__ import annotations

import functools
import io
import itertools
import os
import pickle
import pickletools
import sys
import time
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType
from typing import Any

from .._attach import after_import, after_submodules, encode, guarded, is_imported
from .common import files, patching
from .common.foreign import Framework
from .common.privacy import SMALL_TABLES, bytes_of_literals, reach_of
from .common.recent import Recent
from .common.store import Store, store_for

_MODULE = "pytools.persistent_dict"
_METHODS = (
    *("store", "fetch", "clear", "clear_in_mem_cache", "nbytes"),
    *("keys", "values", "items", "__len__", "__del__"),
)
_ENTRIES = "_jitstash_entries"
_DEFAULT_IN_MEMORY = 256
_LONGEST_NAME = 256
_MOST_LISTED = 4096
_OWNERS = ("pyopencl", "loopy")
_GENERATORS = ("loopy", "pymbolic", "cgen")
# These are what loopy is made of. Their versions are in the key.
_loopy = Framework(
    *(*_OWNERS, *_GENERATORS, "pytools", "islpy", "genpy", "codepy", "numpy"),
    *("constantdict", "immutables", "pyrsistent"),
)


def attach() -> None:
    after_import(_MODULE, functools.partial(_patch, adopt=is_imported(_MODULE)))
    for package in _GENERATORS:
        after_submodules(package, functools.partial(_loopy.watch, has_just_run=True))
    for name, module in [*sys.modules.items()]:
        if name.partition(".")[0] in _GENERATORS and hasattr(module, "__file__"):
            _loopy.watch(module, has_just_run=False)


def _patch(adopt: bool) -> None:
    module: Any = sys.modules[_MODULE]
    cls = module.WriteOncePersistentDict
    stock_init = cls.__init__
    signature = patching.signature_with(stock_init, "identifier key_builder container_dir")
    _ = module.KeyBuilder, module.NoSuchEntryError, module.ReadOnlyEntryError, cls.store, cls.fetch

    @functools.wraps(stock_init)
    def init(self: Any, *args: object, **kwargs: object) -> None:
        given = signature.bind(self, *args, **kwargs).arguments
        maker = sys._getframe(1)
        if given.get("container_dir") is not None or not _is_of_an_owner(maker):
            stock_init(self, *args, **kwargs)
            return
        self.identifier = given["identifier"]
        self.key_builder = given.get("key_builder") or module.KeyBuilder()
        self.container_dir = self.filename = "jitstash"  # Messages name them.
        memoized = maker.f_locals["func"] if maker.f_code.co_name == "memoize_on_disk" else None
        foreign = _loopy.foreign_code_in([memoized, self.key_builder])
        in_memory = given.get("in_mem_cache_size", _DEFAULT_IN_MEMORY)
        setattr(self, _ENTRIES, _Entries(self.identifier, self.key_builder, in_memory, foreign))

    present = (name for name in _METHODS if hasattr(cls, name))
    methods = (patching.around(cls, name, functools.partial(_redirect, name)) for name in present)
    patching.replace((cls, "__init__", init), *methods)
    if adopt:
        _adopt_those_of_owners(cls)


def _is_of_an_owner(frame: FrameType) -> bool:
    owners = filter(None, map(sys.modules.get, _OWNERS))
    homes = tuple(place + os.sep for owner in owners for place in owner.__path__)
    return frame.f_code.co_filename.startswith(homes)


def _redirect(name: str, stock: Callable[..., Any], one: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (entries := vars(one).get(_ENTRIES)) is None:
        return stock(one, *args, **kwargs)
    kwargs.pop("_stacklevel", None)
    return None if name == "__del__" else getattr(entries, name)(*args, **kwargs)


def _adopt_those_of_owners(cls: type) -> None:
    """Take over what PyOpenCL and loopy opened at an import that came before enable()."""

    def adopt(one: Any, foreign: str) -> None:
        setattr(
            one, _ENTRIES, _Entries(one.identifier, one.key_builder, _DEFAULT_IN_MEMORY, foreign)
        )

    for one in getattr(sys.modules.get("loopy.tools"), "caches", ()):
        if one.identifier.startswith("loopy-memoize-"):
            adopt(one, "a function that was memoized before enable()")
    for name, module in [*sys.modules.items()]:
        for one in vars(module).values() if name.partition(".")[0] in _OWNERS else ():
            if type(one) is cls:
                adopt(one, "")


class _Inspection(pickle.Pickler):
    """Pickles a key or an entry, and notes what the key's hash says nothing about."""

    def __init__(self, subject: object) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self.foreign, self.array_bytes = "", 0
        self.versions: dict[str, object] = {}
        self.targets: set[str] = set()
        self._target = getattr(sys.modules.get("loopy.target"), "TargetBase", ())
        self.dump(subject)

    @property
    def pickled(self) -> bytes:
        return self._file.getvalue()

    def holds_data(self) -> bool:
        """A table can also lie in a preamble, or in the source that was generated."""
        values = (value for _, value, _ in pickletools.genops(self.pickled))
        sources = (one for one in values if isinstance(one, str) and len(one) > _LONGEST_NAME)
        literals = max((bytes_of_literals(encode(source)) for source in sources), default=0)
        return max(self.array_bytes, literals) > SMALL_TABLES

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (type, FunctionType)):
            package = value.__module__.partition(".")[0]
            self.versions[package] = _version_of(package)
            if not _loopy.owns(value):
                self.foreign = f"{value.__module__}.{value.__qualname__}"
        elif isinstance(value, self._target):  # Its hash has only some of its settings.
            settings = (i for i in vars(value).items() if isinstance(i[1], (str, int, type(None))))
            self.targets.add(repr(sorted(i for i in settings if not i[0].startswith("_"))))
        elif hasattr(type(value), "__array_interface__"):
            self.array_bytes += value.nbytes
        return NotImplemented


class _Entries:
    """Replaces one dictionary. It lists only the latest of what this process stored or fetched.

    If `foreign` names code from outside loopy that makes its values, they stay in this process.
    """

    def __init__(
        self,
        identifier: str,
        key_builder: Callable[[Any], str],
        in_memory: int | None,
        foreign: str,
    ) -> None:
        self._module: Any = sys.modules[_MODULE]
        self._identifier, self._hash, self._foreign = identifier, key_builder, foreign
        self._generation: int | None = None
        # The program may read back what it stored, though storage has failed or is turned off.
        self._stored = Recent[str, bytes](
            max(1, _DEFAULT_IN_MEMORY if in_memory is None else in_memory)
        )
        # This has the sizes of the stored and the fetched entries.
        self._known = Recent[str, int](_MOST_LISTED)
        self._missed = ("", 0.0)
        self._load = functools.lru_cache(in_memory)(self._unpickle)

    def fetch(self, key: object) -> Any:
        digest, problem = self._identify(key)
        try:
            if problem and digest not in self._stored:
                raise KeyError(digest)
            stored_key, value = self._load(digest)
        except KeyError:
            self._known.pop(digest, None)
            self._missed = (digest, time.perf_counter())
            raise self._module.NoSuchEntryError(key) from None
        if stored_key != key:
            raise self._module.NoSuchEntryCollisionError(key)
        return value

    def store(self, key: object, value: object, _skip_if_present: bool = False) -> None:
        digest, problem = self._identify(key)
        if digest in self._known:
            if _skip_if_present:
                return
            raise self._module.ReadOnlyEntryError(key)
        inspection = _Inspection((key, value))
        self._stored[digest] = entry = inspection.pickled
        self._known[digest] = len(entry)
        missed, since = self._missed
        seconds = time.perf_counter() - since if missed == digest else 0
        with guarded("pytools"):
            if problem:
                _store().decline(b"", problem, self._identifier, seconds)
                return
            key = self._key(self._present_generation(), digest)
            _store().put(
                *(key, entry, self._identifier, seconds),
                notes={"version": sys.version_info[:], "options": digest},
                reach=reach_of(holds_data=inspection.holds_data()),
            )

    def clear(self) -> None:
        """Entries cannot be removed, so leave a mark that makes all readers use other keys."""
        with guarded("pytools"):
            if not self._foreign:
                self._generation = None
                generation = self._present_generation()
                label = f"{self._identifier} was cleared"
                _store().put(self._key(generation, "cleared"), b"", label, 0)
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

    def _identify(self, key: object) -> tuple[str, str]:
        """Return the key's completed hash, and why no other process may use its value."""
        digest = self._hash(key)
        try:
            inspection = _Inspection(key)
        except Exception:  # As in pytools, only storing such a key is an error.
            return digest, "its key cannot be pickled"
        if foreign := self._foreign or inspection.foreign:
            return f"{digest} own", f"no key covers what {foreign} does"
        with guarded("pytools"):
            if not self._identifier.startswith("pyopencl") and (replaced := _loopy.replaced()):
                return f"{digest} own", f"the program has replaced {replaced}"
            return repr(
                (digest, sorted(inspection.versions.items()), sorted(inspection.targets))
            ), ""
        return f"{digest} own", "its key could not be completed"

    def _key(self, generation: int, digest: str) -> bytes:
        # Values hold bytecode, and PyOpenCL keeps its identifiers across releases.
        versions: tuple[object, ...] = (
            sys.version_info[:],
            _version_of(self._identifier.partition("-")[0]),
        )
        if self._identifier.startswith("loopy"):  # A checkout can change within one version.
            versions += (files.tree_digest(sys.modules["loopy"].__path__[0], ".py"),)
        return encode(repr((self._identifier, versions, generation, digest)))

    def _present_generation(self) -> int:
        if self._generation is None:
            marks = (_store().get(self._key(n, "cleared")) for n in itertools.count())
            self._generation = next(n for n, mark in enumerate(marks) if mark is None)
        return self._generation

    def _entry(self, digest: str) -> bytes | None:
        with guarded("pytools"):
            return self._stored.get(digest) or _store().get(
                self._key(self._present_generation(), digest)
            )
        return None

    def _unpickle(self, digest: str) -> Any:
        if (entry := self._entry(digest)) is None:
            raise KeyError(digest)
        try:
            pair = pickle.loads(entry)
        except Exception as error:  # Its writer had other versions of some package.
            raise KeyError(digest) from error
        self._known[digest] = len(entry)
        return pair


def _version_of(package: str) -> object:
    names = vars(sys.modules.get(package, sys))
    return names.get("__version__") or names.get("VERSION_TEXT")


def _store() -> Store:
    version = getattr(sys.modules["pytools"], "__version__", "old")
    return store_for(f"pytools-{version}-k2")
