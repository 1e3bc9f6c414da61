"""Shares what torch.compile makes: graphs, C++ kernels and autotuning results.

It stands in for Inductor's local caches, and turns on no remote one. A remote cache holds one value
for each key, and its settings reach processes without this adapter, which would then ask Redis.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any

from ..._attach import HOOK_DIRECTORY, after_import, is_imported, stage

_PATCHES = (
    ("torch.utils.cpp_extension", "builds", "share_builds"),
    ("torch._inductor.compile_fx", "extensions", "watch_compiles"),
    ("torch._inductor.codecache", "graphs", "share_inductor_graphs"),
    ("torch._functorch._aot_autograd.autograd_cache", "graphs", "share_autograd_graphs"),
    ("torch._inductor.codecache", "cpp", "share_kernels"),
    ("torch._inductor.cpu_vec_isa", "cpp", "share_probes"),
    ("torch._inductor.codecache", "tuning", "share_timings"),
    ("torch._inductor.runtime.autotune_cache", "tuning", "share_best_configs"),
)

inherited_directory = os.environ.get("TORCHINDUCTOR_CACHE_DIR")


def attach() -> None:
    after_import("torch", functools.partial(_begin, has_just_run=not is_imported("torch")))
    # Most programs that import torch never compile, and load none of these files.
    for module, file, function in _PATCHES:
        after_import(module, functools.partial(_apply, module, file, function))
    after_import("torch._inductor.compile_worker.subproc_pool", _follow_into_workers)


def _begin(*, has_just_run: bool) -> None:
    from ..common import files
    from ..common.store import key_of
    from . import extensions

    extensions.watch(has_just_run=has_just_run)
    # Inductor uses a kernel that it finds on the node, by a name that leaves out the compiler.
    compiler = files.program_identity(os.environ.get("CXX", "g++"))
    stage("torch", key_of(compiler)[:8].decode())


def _apply(module: str, file: str, function: str) -> None:
    getattr(importlib.import_module(f"{__name__}.{file}"), function)(sys.modules[module])


def _follow_into_workers() -> None:
    """Inductor's workers compile its Triton kernels, and get a PYTHONPATH without the hook."""
    from ..common import patching

    pool: Any = sys.modules["torch._inductor.compile_worker.subproc_pool"]
    stock_environment = pool.python_subprocess_env

    def environment() -> Any:
        variables = stock_environment()
        return variables | {"PYTHONPATH": HOOK_DIRECTORY + os.pathsep + variables["PYTHONPATH"]}

    patching.replace((pool, "python_subprocess_env", environment))
