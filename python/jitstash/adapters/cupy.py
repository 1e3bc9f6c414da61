"""Puts jitstash in the place of CuPy's kernel cache, and adds the headers to its key.

From 14.1 it is the cache backend. Before, CuPy takes only a directory, so each compile gets one of
its own, whose file is the entry.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._attach import after_import, encode, guarded, is_users_directory
from .common import cuda, directory, patching
from .common.headers import Headers, find_headers
from .common.notes import device_note, flag_notes
from .common.source_build import SourceBuild
from .common.store import Store, store_for

_COMPILERS = ("_compile_with_cache_cuda", "_compile_with_cache_hip")
_DIRECTORY = "CUPY_CACHE_DIR"

_compiling: contextvars.ContextVar[_Compile | None] = contextvars.ContextVar("cupy", default=None)


def attach() -> None:
    after_import("cupy.cuda.compiler", _patch)


def _patch() -> None:
    compiler: Any = sys.modules["cupy.cuda.compiler"]
    patches = [(compiler, name, _wrap(compiler, getattr(compiler, name))) for name in _COMPILERS]
    if hasattr(compiler, "_set_kernel_cache_backend"):
        present = compiler._kernel_cache_backend
        if type(present) is not compiler._DiskKernelCacheBackend:
            return  # The program has a backend of its own.
        backend = type("JitstashBackend", (_Backend, compiler._KernelCacheBackend), {})
        compiler._set_kernel_cache_backend(backend(present))
    patching.replace(*patches)


def _store() -> Store:
    """CuPy's keys lack its version, and the host, which decides whether `char` has a sign."""
    return store_for(f"cupy-{sys.modules['cupy._version'].__version__}-{os.uname().machine}-k2")


def _wrap(compiler: Any, stock: Callable[..., Any]) -> Callable[..., Any]:
    signature = patching.signature_with(stock, "source options backend cache_in_memory")

    @functools.wraps(stock)
    def compile_with_cache(*args: object, **kwargs: object) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        given, this = call.arguments, None
        was_in_memory = given["cache_in_memory"]
        with guarded("cupy"):
            if not was_in_memory or _stays_out_of_home(compiler):
                this = _Compile(compiler, given)
                given["cache_in_memory"] = False
        try:
            if this is not None:
                return this.run(lambda: stock(*call.args, **call.kwargs))
        except OSError:
            if not was_in_memory:  # Only then did stock CuPy need a directory for the source too.
                raise
        given["cache_in_memory"] = True
        return stock(*call.args, **call.kwargs)

    return compile_with_cache


def _stays_out_of_home(compiler: Any) -> bool:
    """Tell whether CUPY_CACHE_IN_MEMORY=1, which sites set to spare home, can be ignored."""
    if _store().mode == "none":
        return False
    if hasattr(compiler, "_kernel_cache_backend"):
        return isinstance(compiler._kernel_cache_backend, _Backend)
    place = os.environ.get(_DIRECTORY)
    return bool(place) and not is_users_directory(place)


class _Compile:
    """Spans one call of CuPy's compiler. `given` are its arguments."""

    def __init__(self, compiler: Any, given: dict[str, Any]) -> None:
        self._compiler, self._given, self._source = compiler, given, given["source"]
        options = list(given["options"])
        if hasattr(compiler, "_get_extra_include_dir_opts"):
            options += compiler._get_extra_include_dir_opts()
        if given.get("use_toolkit_headers"):
            options += compiler._core.add_runtime_include_dirs(())
        if given.get("use_bundled_headers"):
            options += compiler._core.add_cupy_include_dirs(())
        # CuPy knows gfx906, gfx908 and gfx90a all as "90".
        runtime = compiler.runtime
        gpu = runtime.is_hip and runtime.getDeviceProperties(runtime.getDevice())["gcnArchName"]
        self._gpu = str(gpu) if gpu else given.get("arch") or compiler._get_arch()
        self._left_out: list[object] = [self._gpu, _variables()]
        if given["backend"] in ("nvcc", "hipcc"):
            command = compiler._environment.get_nvcc_path() if given["backend"] == "nvcc" else ""
            implied = cuda.implied_options(command or given["backend"])
            options += implied
            self._left_out += [implied, cuda.host_compilers(options)]
        self._options = options
        self.build = SourceBuild(_store(), self._find_headers, os.environ.get(_DIRECTORY))

    def run(self, compile: Callable[[], Any]) -> Any:
        with self.build, contextlib.ExitStack() as until_done:
            until_done.callback(_compiling.reset, _compiling.set(self))
            if "cache_dir" in self._given:
                return self._run_in_directory(compile)
            if not isinstance(self._compiler._kernel_cache_backend, _Backend):
                self._given["source"] += self.build.headers.stamp()
            return compile()

    def load(self, *inputs: object) -> bytes | None:
        return self.build.load(inputs, self._left_out)

    def save(self, value: bytes) -> None:
        with guarded("cupy"):
            notes = {
                "gpu": self._gpu,
                "version": self._compiler._get_nvrtc_version(),
                "options": (self._options, self._given.get("name_expressions")),
                "source": self._source,
                **device_note(self._gpu),
                **flag_notes(self._options),
            }
            self.build.save(value, cuda.label_of(self._source), notes)

    def _run_in_directory(self, compile: Callable[[], Any]) -> Any:
        """CuPy looks for its own name in the directory, so that counts besides this key."""
        given = self._given
        if given["cache_dir"] is not None or is_users_directory(os.environ.get(_DIRECTORY)):
            given["source"] += self.build.headers.stamp()
            return compile()
        if given.get("name_expressions"):  # CuPy never reads these back.
            given["cache_in_memory"] = given["backend"] not in ("nvcc", "hipcc")
            if given["cache_in_memory"]:
                return compile()
        arguments = {name: value for name, value in given.items() if name != "log_stream"}
        with contextlib.ExitStack() as until_done:
            place = entry = None
            with guarded("cupy"):
                version = self._compiler._get_nvrtc_version()
                entry = self.load("directory", arguments, self._options, version)
                place = until_done.enter_context(self._directory_with(entry))
            given["cache_dir"], given["cache_in_memory"] = place, place is None
            module = compile()
            with guarded("cupy"):
                if place and entry is None:
                    made = (file for file in Path(place).iterdir() if file.suffix != ".cu")
                    self.save(directory.pack({file.name: file for file in made}))
        return module

    @contextlib.contextmanager
    def _directory_with(self, entry: bytes | None) -> Iterator[str]:
        parent = self._compiler.get_cache_dir()
        os.makedirs(parent, 0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as place:
            if entry:
                directory.unpack(entry, place)
            yield place

    def _find_headers(self) -> Headers:
        headers = find_headers(encode(self._source), self._options, _is_installed, _bundled())
        jitify = self._given.get("jitify") or "-DCUPY_USE_JITIFY" in self._options
        if headers.own and (jitify or os.environ.get("CUPY_NVRTC_USE_PCH", "0") != "0"):
            return headers._replace(problem="the compiler remembers headers by their names alone")
        return headers


class _Backend:
    def __init__(self, disk: Any) -> None:
        self._disk = disk

    def load(self, name: str) -> bytes | None:
        this = _compiling.get()
        with guarded("cupy"):
            return this.load(name) if this else _store().get(encode(name))
        return None

    def save(self, name: str, cubin: bytes, source: str) -> None:
        if this := _compiling.get():
            this.save(bytes(cubin))
        else:
            with guarded("cupy"):
                label = cuda.label_of(source)
                _store().put(encode(name), bytes(cubin), label, 0, notes={"source": source})
        if os.environ.get("CUPY_CACHE_SAVE_CUDA_SOURCE"):
            with contextlib.suppress(OSError):
                self._disk.save(name, cubin, source)


def _variables() -> list[str | None]:
    names = ("CUPY_CUDA_COMPILE_WITH_DEBUG", "CUPY_COMPILE_WITH_PTX")
    return [os.environ.get(name) for name in names]


@functools.cache
def _bundled() -> str:
    package = os.path.dirname(os.path.abspath(sys.modules["cupy"].__file__ or ""))
    return os.path.join(package, "_core", "include")


def _is_installed(path: str) -> bool:
    return path.startswith(_bundled()) or cuda.is_toolkit(path)
