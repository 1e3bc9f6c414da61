"""Answers the reads of Python's import system from the node; see docs/imports.md.

Python's own finder and loader still make every decision. This module replaces only how they list a
directory, read a file and call the compiler.

It runs before the program, so it imports only what every Python has loaded by then. Any other
module would hide one of the program's that has the same name.
"""

import _frozen_importlib_external
import _warnings
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])

_importlib: "Any" = _frozen_importlib_external
_FileFinder = _importlib.FileFinder
_SourceFileLoader = _importlib.SourceFileLoader
_IMPORTLIB_FILE = "<frozen importlib._bootstrap_external>"
_LIBRARY = os.path.dirname(os.__file__) + "/"
_NO_DEBUG_RANGES = not sys.flags.ignore_environment and bool(os.getenv("PYTHONNODEBUGRANGES"))

_OWN_CODECS = (b"utf-8", b"utf8", b"ascii", b"latin-1", b"latin1", b"iso-8859-1")
# Tools that replace the clock find it among a module's variables, but not in a tuple.
_BUILT_IN = (time.perf_counter, marshal.loads, marshal.dumps)

_core: "Any" = None
_cache: "Any" = None  # It is None while imports are off.
_stock: "dict[str, Any]" = {}
_targets: "list[str]" = []  # These directories have packages from "pip install --target".
_unconfirmed: "set[str]" = set()  # This process has these listings from the node.


def serve(core: "ModuleType") -> None:
    """Take up the present settings."""
    global _core, _cache
    # This program exists so that one rank alone reads the tiers.
    if "jitstash.mpi" in sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]:
        return
    _core = core
    _cache = core.open_imports("{}.{}".format(*sys.version_info), sys.prefix)
    if _cache is None or _stock:
        return
    for owner, name, replacement in (
        (_FileFinder, "_fill_cache", _fill_cache),
        (_FileFinder, "find_spec", _find_spec),
        (_FileFinder, "invalidate_caches", _invalidate_caches),
        (_SourceFileLoader, "get_code", _get_code),
        (_importlib, "_path_isfile", _path_isfile),
    ):
        stock = _stock[name] = getattr(owner, name)
        if name == "get_code" and name in vars(owner):  # Another import hook has come first.
            continue
        for attribute in ("__name__", "__qualname__", "__doc__"):
            setattr(replacement, attribute, getattr(stock, attribute))
        vars(replacement)["__wrapped__"] = stock
        setattr(owner, name, replacement)
    for finder in list(sys.path_importer_cache.values()):
        if isinstance(finder, _FileFinder):
            _note_if_target(finder)


def _as_importlib(function: "_Function") -> "_Function":
    """Make tracebacks, warnings and tracers pass over the function, as they do over importlib's."""
    function.__code__ = function.__code__.replace(co_filename=_IMPORTLIB_FILE)
    return function


@_as_importlib
def _ask(function: str, *arguments: object) -> "Any":
    """Return the core's answer. None leaves the work to Python, and so does any failure."""
    try:
        return _cache and getattr(_core, function)(_cache, *arguments)
    except (ValueError, MemoryError, RuntimeError) as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # A signal's handler has raised it.
            raise
        return None


@_as_importlib
def _is_installed(path: object) -> bool:
    if _cache is None or type(path) is not str or not path.startswith("/"):
        return False
    path += "/"
    return (
        "/site-packages/" in path
        or "/dist-packages/" in path
        or path.startswith((_LIBRARY, *_targets))
    )


@_as_importlib
def _note_if_target(finder: "Any") -> None:
    if any(name.endswith(".dist-info") for name in finder._path_cache):
        directory = finder.path.rstrip("/") + "/"
        if directory not in _targets:
            _targets.append(directory)


@_as_importlib
def _fill_cache(self: "Any") -> None:
    names = _ask("list_directory", self.path) if _is_installed(self.path) else None
    if names is None:
        _stock["_fill_cache"](self)
        if not _is_installed(self.path):
            _note_if_target(self)
    else:
        self._path_cache = set(names.split("\0")[:-1])
        _unconfirmed.add(self.path)


@_as_importlib
def _find_spec(self: "Any", fullname: str, target: "ModuleType | None" = None) -> "Any":
    if target is not None:  # The module is being reloaded.
        _ask("forget_imports")
    spec = _stock["find_spec"](self, fullname, target)
    if spec is not None or self.path not in _unconfirmed:
        return spec
    # Another node may have added the module in this step.
    _unconfirmed.discard(self.path)
    _stock["_fill_cache"](self)
    return _stock["find_spec"](self, fullname, target)


@_as_importlib
def _path_isfile(path: str) -> "Any":
    """The finder asks for three native forms of each package's __init__, at a request each."""
    directory, _, name = path.rpartition("/") if type(path) is str else ("", "", "")
    if name.startswith("__init__.") and name.endswith(".so") and _is_installed(directory):
        names = _ask("list_directory", directory)
        if names is not None and name not in names:
            return False
    return _stock["_path_isfile"](path)


@_as_importlib
def _invalidate_caches(self: "Any") -> None:
    _ask("forget_imports")
    _stock["invalidate_caches"](self)


@_as_importlib
def _get_code(self: "Any", fullname: str) -> "Any":
    if not isinstance(self, _SourceFileLoader):
        return _stock["get_code"](self, fullname)
    inherited = super(_SourceFileLoader, self).get_code
    # A subclass, or a loader with a patch, may make other code of the same file.
    is_plain = type(self) is _SourceFileLoader and len(vars(self)) == 2
    if is_plain and _is_stock(_importlib.SourceLoader.get_code) and _is_installed(self.path):
        return _stock["get_code"](_ServedLoader(self.name, self.path), fullname)
    return inherited(fullname)


@_as_importlib
def _is_stock(method: "Any") -> bool:
    """A proxy passes on the attributes of its function, but has a type of its own."""
    return type(method) is type(_is_stock) and method.__globals__ is vars(_importlib)


@_as_importlib
def _is_built_in(function: object) -> bool:
    return type(function) is type(len)


@_as_importlib
def _compiles_as_usual(data: bytes) -> bool:
    """Tell whether the bytes are a file's, and only Python's own code will make code of them."""
    if type(data) is not bytes or "compile" in vars(_importlib) or not _is_built_in(compile):
        return False
    head = b" ".join(data.split(b"\n", 2)[:2]).lower().replace(b"coding=", b"coding:")
    codecs = [(rest.split() or [b""])[0] for rest in head.split(b"coding:")[1:]]
    methods = (_SourceFileLoader.get_data, _SourceFileLoader.source_to_code)
    return all(map(_is_stock, methods)) and all(codec in _OWN_CODECS for codec in codecs)


class _ServedLoader(_SourceFileLoader):  # type: ignore[misc, valid-type]
    """Stands in for a module's loader while that gets its code. No program ever holds one."""

    @_as_importlib
    def get_data(self, path: str) -> bytes:
        data: bytes | None = None
        if _is_stock(_SourceFileLoader.get_data) and path == self.path:
            data = _ask("read_source", path)
        elif _is_stock(_SourceFileLoader.get_data):
            data = _ask("read_bytecode", self.path, path)
        return super().get_data(path) if data is None else data

    @_as_importlib
    def source_to_code(self, data: bytes, path: str, *more: object) -> "Any":
        if not _compiles_as_usual(data):
            return super().source_to_code(data, path, *more)
        now, loads, dumps = _BUILT_IN
        source = (path, data, _compiler())
        found = _ask("find_compiled", *source)
        if isinstance(found, bytes):
            return loads(found)
        kept, start = b"", now()
        try:
            with _WarningWatch() as watch:
                code = super().source_to_code(data, path, *more)
            # Python repeats a warning with each compile, and a filter can make it an error.
            if not watch.seen:
                kept = dumps(code)
        finally:
            _ask("keep_compiled", *source, kept, now() - start)
            del found  # This releases the lock, which a traceback would otherwise keep.
        return code


@_as_importlib
def _compiler() -> str:
    no_columns = "no_debug_ranges" in sys._xoptions, _NO_DEBUG_RANGES
    digits = getattr(sys, "get_int_max_str_digits", int)()
    magic = _importlib.MAGIC_NUMBER
    return ascii((sys.version, magic, sys.flags.optimize, no_columns, digits))


class _WarningWatch:
    """Acts as the pattern of a warning filter. It never matches, so it changes nothing."""

    @_as_importlib
    def __init__(self) -> None:
        self.seen: list[str] = []
        # In a method of Python's, a thread could pause amid the filters while they move.
        self.match = self.seen.append

    @_as_importlib
    def __enter__(self) -> "_WarningWatch":
        # The module "warnings" has no filters yet while it is being imported.
        module: Any = sys.modules.get("warnings")
        get = getattr(module, "_get_filters", None)
        self._filters = get() if get else getattr(module, "filters", _warnings.filters)
        self._filter = ("default", self, Warning, None, 0)
        self._filters.insert(0, self._filter)
        return self

    @_as_importlib
    def __exit__(self, *failure: object) -> None:
        if self._filter in self._filters:
            self._filters.remove(self._filter)
        else:  # Another thread has reset the filters.
            self.seen.append("")
