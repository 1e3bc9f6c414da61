"""Puts jitstash in the place of CuPy's kernel cache.

From 14.1 it is the cache backend. Before, CuPy takes only a directory, which is staged. CuPy's key
leaves out the user's headers, so a comment with their digest is added to the source.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

from .. import _core
from .._attach import after_import, encode, stage, warn
from .headers import Headers, find_headers
from .store import Store, store_for

_COMPILERS = ("_compile_with_cache_cuda", "_compile_with_cache_hip")
_KERNEL_NAME = re.compile(r"__global__\s+(?:void\s+|__launch_bounds__\s*\([^)]*\)\s*)+(\w+)")
# nvcc and hipcc read these, where NVRTC and hipRTC read none.
_FLAG_VARIABLES = ("NVCC", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND")
_PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_SYSTEM_HEADERS = ("/usr/local/include", "/usr/include")
_MARKS_OF_TOOLKITS = ("cuda_runtime_api.h", "hip/hip_runtime.h")

_compiling: contextvars.ContextVar[_Compile | None] = contextvars.ContextVar("cupy", default=None)


def attach() -> None:
    after_import("cupy.cuda.compiler", _patch)


def _patch() -> None:
    compiler: Any = sys.modules["cupy.cuda.compiler"]
    wrappers = {name: _wrap(compiler, getattr(compiler, name)) for name in _COMPILERS}
    if hasattr(compiler, "_set_kernel_cache_backend"):
        present = compiler._kernel_cache_backend
        if type(present) is not compiler._DiskKernelCacheBackend:
            return  # The program has a backend of its own.
        backend = type("JitstashBackend", (_Backend, compiler._KernelCacheBackend), {})
        compiler._set_kernel_cache_backend(backend(present))
    else:
        stage("cupy", _variant())
    vars(compiler).update(wrappers)


@functools.cache
def _variant() -> str:
    """Return what all of CuPy's keys leave out. The host decides whether `char` has a sign."""
    return f"{sys.modules['cupy._version'].__version__}-{os.uname().machine}"


def _store() -> Store:
    return store_for(f"cupy-{_variant()}-k1")


def _wrap(compiler: Any, stock: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(stock)
    if missing := {"source", "options", "backend", "cache_in_memory"} - set(signature.parameters):
        raise TypeError(f"{stock.__name__} takes no {missing.pop()}")

    @functools.wraps(stock)
    def compile_with_cache(*args: object, **kwargs: object) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        if given["cache_in_memory"]:
            return stock(*args, **kwargs)
        try:
            this = _Compile(compiler, given)
        except Exception as error:
            warn(
                "adapter cupy",
                f"cannot complete the key of a CuPy kernel ({type(error).__name__}: {error}); it "
                "is not cached. Upgrade jitstash, or use a version that its documentation lists.",
            )
            given["cache_in_memory"] = True
            return stock(*call.args, **call.kwargs)
        with this:
            given["source"] += this.stamp
            if given.get("cache_dir", "") is None and not this.headers.complete:
                # With no variant, the directory ends with the run.
                given["cache_dir"] = _core.stage("cupy", "").get("CUPY_CACHE_DIR")
            return stock(*call.args, **call.kwargs)

    return compile_with_cache


class _Compile:
    """One call of CuPy's compiler, as the backend sees it. It may hold the node's turn."""

    def __init__(self, compiler: Any, given: dict[str, Any]) -> None:
        self._compiler, self._given, self._source = compiler, given, given["source"]
        options = list(given["options"])
        if given.get("use_toolkit_headers"):
            options += compiler._core.add_runtime_include_dirs(())
        if given.get("use_bundled_headers"):
            options += compiler._core.add_cupy_include_dirs(())
        added = _added_by_environment() if given["backend"] in ("nvcc", "hipcc") else []
        self._options = options + added
        self.headers = self.find_headers()
        # CuPy knows gfx906, gfx908 and gfx90a all as "90".
        runtime = compiler.runtime
        gpu = runtime.is_hip and runtime.getDeviceProperties(runtime.getDevice())["gcnArchName"]
        self._gpu = [str(gpu)] if gpu else []
        self.stamp = self.headers.stamp(*added, *self._gpu)
        self.turn = contextlib.ExitStack()
        self.missed: bytes | None = None
        self.start = time.perf_counter()

    def __enter__(self) -> _Compile:
        self._token = _compiling.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _compiling.reset(self._token)
        with self.turn:
            if self.missed is not None:  # It failed, and so the other ranks need not queue to fail.
                _store().decline(self.missed)

    def find_headers(self) -> Headers:
        headers = find_headers(encode(self._source), self._options, _is_installed, _bundled())
        # Jitify remembers a header by its name, so it may compile another text than is on disk.
        jitify = self._given.get("jitify") or "-DCUPY_USE_JITIFY" in self._options
        return headers._replace(complete=False) if jitify and headers.own else headers

    def notes(self) -> dict[str, object]:
        return {
            "gpu": self._gpu or self._given.get("arch") or self._compiler._get_arch(),
            "version": self._compiler._get_nvrtc_version(),
            "options": (self._options, self._given.get("name_expressions")),
            "source": self._source,
            **self.headers.notes(),
        }


class _Backend:
    def __init__(self, disk: Any) -> None:
        self._disk = disk

    def load(self, name: str) -> bytes | None:
        key = encode(name)
        if (this := _compiling.get()) is None:
            return _store().get(key)
        found = this.turn.enter_context(_store().get_or_take_turn(key))
        this.missed = key if found is None else None
        this.start = time.perf_counter()
        return found

    def save(self, name: str, cubin: bytes, source: str) -> None:
        key, label = encode(name), ", ".join(_KERNEL_NAME.findall(source)[:3]) or "module"
        if (this := _compiling.get()) is None:
            _store().put(key, bytes(cubin), label, 0, notes={"source": source})
        else:
            seconds, this.missed = time.perf_counter() - this.start, None
            with this.turn:
                if this.find_headers() == this.headers:
                    private = not this.headers.complete
                    _store().put(key, cubin, label, seconds, notes=this.notes(), private=private)
                else:
                    _store().decline(key, "a header changed during the compile", label, seconds)
        if os.environ.get("CUPY_CACHE_SAVE_CUDA_SOURCE"):
            with contextlib.suppress(OSError):
                self._disk.save(name, cubin, source)


def _added_by_environment() -> list[str]:
    flags = [os.environ.get(name, "") for name in _FLAG_VARIABLES]
    paths = [path for name in _PATH_VARIABLES for path in os.environ.get(name, "").split(":")]
    return [*filter(None, flags), *(f"-I{path}" for path in (*paths, *_SYSTEM_HEADERS) if path)]


@functools.cache
def _bundled() -> str:
    package = os.path.dirname(os.path.abspath(sys.modules["cupy"].__file__ or ""))
    return os.path.join(package, "_core", "include")


@functools.cache
def _is_installed(directory: str) -> bool:
    return (
        directory.startswith(_bundled())
        or directory in _SYSTEM_HEADERS
        or any(os.path.isfile(os.path.join(directory, mark)) for mark in _MARKS_OF_TOOLKITS)
    )
