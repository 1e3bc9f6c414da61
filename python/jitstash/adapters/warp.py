"""Shares Warp's modules. Warp generates the source every time, and the key is that source.

Warp's own names have 28 bits of a hash that leaves out headers, so each process gets an empty
directory, and the calls of its two compilers are looked up.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._attach import after_import, guarded, is_users_directory, warn
from .common import files, hardware, patching
from .common.headers import find_headers
from .common.source_build import SourceBuild
from .common.store import Store, key_of, store_for

_VARIABLE = "WARP_CACHE_PATH"
# Each compiler takes the paths of the source and of the binary in these parameters.
_COMPILERS = {"build_cpu": ("cpp_path", "obj_path"), "build_cuda": ("cu_path", "output_path")}
_WITHOUT_EFFECT = ("pch_dir", "verbose")
_DIRECTORY_IN_COMMENT = re.compile(rb"^// /.*/(?=[^/\n]+:\d+$)", re.MULTILINE)

_was_loaded = contextvars.ContextVar("warp", default=False)


def attach() -> None:
    after_import("warp", _patch)


def _patch() -> None:
    warp: Any = sys.modules["warp"]
    # Warp moved its modules to _src in 1.10.
    build, context = (getattr(getattr(warp, "_src", warp), name) for name in ("build", "context"))
    stock_init, stock_compile = build.init_kernel_cache, context.Module._compile

    def init_kernel_cache(path: Any = None) -> Any:
        directory = os.environ.get(_VARIABLE)
        if path is None and directory and not is_users_directory(directory):
            path = os.path.join(directory, uuid.uuid4().hex)
        return stock_init(path)

    @functools.wraps(stock_compile)
    def compile(*arguments: Any, **named: Any) -> Any:
        _was_loaded.set(False)
        return stock_compile(*arguments, **named) and not _was_loaded.get()

    patching.replace(
        (build, "init_kernel_cache", init_kernel_cache),
        (context.Module, "_compile", compile),
        *((build, name, _caching(build, context, name)) for name in _COMPILERS),
        (build, "_build_lto_base", _caching_library_code(build._build_lto_base)),
        (warp, "load_aot_module", _compiling_first(warp)),
    )
    if context.runtime is not None:
        warn(
            "adapter warp",
            "Warp chose its cache directory when it started; its modules are not shared. Call "
            "jitstash.enable() before Warp's first use.",
            hides_compiles=True,
        )


def _store() -> Store | None:
    """Return None if the program has turned Warp's cache off, or has chosen its directory."""
    config = sys.modules["warp"].config
    if not config.cache_kernels or is_users_directory(config.kernel_cache_dir):
        return None
    return store_for(f"warp-{config.version}-k2")


def _caching(build: Any, context: Any, name: str) -> Callable[..., None]:
    source_parameter, binary_parameter = _COMPILERS[name]
    stock = getattr(build, name)
    signature = patching.signature_with(stock, f"{source_parameter} {binary_parameter}")
    native = os.path.join(build.warp_home, "native")

    def describe(given: dict[str, Any], source: bytes, binary: Path) -> dict[str, object]:
        paths = (source_parameter, binary_parameter, *_WITHOUT_EFFECT)
        runtime = context.runtime
        return {
            "cpu" if name == "build_cpu" else "gpu": given.get("arch") or hardware.cpu(),
            "version": (_build_of_warp(build.warp_home), runtime.toolkit_version),
            "options": (
                binary.name.partition(".")[2],
                *(i for i in given.items() if i[0] not in paths),
            ),
            "source": _DIRECTORY_IN_COMMENT.sub(b"// ", source),
        }

    @functools.wraps(stock)
    def compile(*arguments: Any, **named: Any) -> None:
        this = None
        with guarded("warp"):
            given = signature.bind(*arguments, **named).arguments
            if (store := _store()) and not given.get("compile_time_trace"):
                source, binary = Path(given[source_parameter]), Path(given[binary_parameter])
                text = source.read_bytes()
                notes = describe(given, text, binary)
                directories = (native, *given.get("extra_include_dirs", ()))
                options = [*given.get("extra_flags", "").split(), *(f"-I{d}" for d in directories)]
                find = functools.partial(find_headers, text, options, native.__eq__, native)
                this = SourceBuild(store, find)
        if this is None:
            return stock(*arguments, **named)  # type: ignore[no-any-return]
        with this:
            if (found := this.load(notes)) is not None:
                with guarded("warp"):
                    binary.write_bytes(found)
                    _was_loaded.set(True)
                    return None
            stock(*arguments, **named)
            with guarded("warp"):
                label = re.sub(r"^wp_|_[0-9a-f]{7}$", "", source.stem)
                this.save(binary.read_bytes(), label, notes)
        return None

    return compile


def _caching_library_code(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Generating a module's source for a GPU compiles its tile operations with MathDx."""

    @functools.wraps(stock)
    def build_lto(lto_symbol: str, compile_func: Any, *more: Any, **named: Any) -> Any:
        store, key = None, b""
        with guarded("warp"):
            # The function passes the values that it encloses to MathDx.
            values = inspect.getclosurevars(compile_func).nonlocals
            home = os.path.dirname(sys.modules["warp"].__file__ or "")
            key = key_of("lto", lto_symbol, sorted(values.items()), _build_of_warp(home))
            if (store := _store()) and (found := store.get(key)) is not None:
                return pickle.loads(found)
        start = time.perf_counter()
        result = stock(lto_symbol, compile_func, *more, **named)
        with guarded("warp"):
            if store and result[0]:
                store.put(key, pickle.dumps(result, 4), lto_symbol, time.perf_counter() - start)
        return result

    return build_lto


def _compiling_first(warp: Any) -> Callable[..., Any]:
    """A program may expect an earlier job's compile_aot_module() in the cache directory."""
    stock = warp.load_aot_module
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def load_aot_module(*arguments: Any, **named: Any) -> Any:
        given = signature.bind(*arguments, **named).arguments
        warp.init()
        if given.get("module_dir") is None and not is_users_directory(warp.config.kernel_cache_dir):
            with contextlib.suppress(Exception):  # Warp then says that the binary is missing.
                warp.compile_aot_module(**given)
        return stock(*arguments, **named)

    return load_aot_module


@functools.cache
def _build_of_warp(home: str) -> object:
    """Builds of one version differ in their compilers, and a checkout also in its headers."""
    sizes = sorted((file.name, file.stat().st_size) for file in Path(home, "bin").glob("*.so"))
    return sizes, files.tree_digest(os.path.join(home, "native"), ".h")
