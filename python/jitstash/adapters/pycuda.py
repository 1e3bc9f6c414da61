"""Puts jitstash in the place of PyCUDA's compiler cache."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from .._attach import after_import, encode, guarded, is_users_directory
from .common import cuda, patching
from .common.headers import find_headers
from .common.notes import flag_notes
from .common.source_build import SourceBuild
from .common.store import Store, store_for


def attach() -> None:
    after_import("pycuda.compiler", _patch)


def _store() -> Store:
    """The host decides whether `char` has a sign."""
    return store_for(f"pycuda-{sys.modules['pycuda'].VERSION_TEXT}-{os.uname().machine}-k2")


def _patch() -> None:
    compiler: Any = sys.modules["pycuda.compiler"]
    stock = compiler.compile_plain
    bundled = functools.cache(compiler._find_pycuda_include_path)
    version_of = compiler.get_nvcc_version

    def is_installed(directory: str) -> bool:
        return directory == bundled() or cuda.is_toolkit(directory)

    @functools.wraps(stock)
    def compile_plain(
        source: str, options: Any, keep: bool, nvcc: str, cache_dir: Any, target: str = "cubin"
    ) -> Any:
        if is_users_directory(cache_dir):
            return stock(source, options, keep, nvcc, cache_dir, target)
        compile = functools.partial(stock, source, options, keep, nvcc, False, target)
        if not cache_dir:
            with _store().switched_off(cuda.label_of(str(source))):
                return compile()
        build = None
        with guarded("pycuda"):
            every_option = [*options, *cuda.implied_options(nvcc)]
            notes = {
                "version": (version_of(nvcc), cuda.host_compilers(every_option)),
                "options": (every_option, target),
                "source": source,
                **flag_notes(every_option),
            }
            find = functools.partial(find_headers, encode(source), every_option, is_installed)
            build = SourceBuild(_store(), find)
        if build is None or keep:
            return compile()
        with build:
            if (binary := build.load(notes)) is None:
                binary = compile()
                with guarded("pycuda"):
                    build.save(binary, cuda.label_of(source), notes)
        return binary

    patching.replace((compiler, "compile_plain", compile_plain))
