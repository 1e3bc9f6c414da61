"""Shares the C++ kernels that Inductor builds for the CPU.

Inductor's own key for one has `-march=native` and `g++` as mere words, and the install's path.
"""

from __future__ import annotations

import contextvars
import functools
import inspect
import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from ..._attach import encode, guarded
from ..common import hardware, patching
from ..common.headers import Headers, find_headers, options_from_variables
from ..common.privacy import SMALL_TABLES
from ..common.store import Store, key_of
from . import build


class _Headers:
    """Puts off precompiling a header, which takes seconds and 150 MB, until a kernel is built."""

    def __init__(self, precompile: Callable[..., str]) -> None:
        self._precompile = precompile
        self._promised: dict[str, Callable[[], str]] = {}
        self._lock = threading.Lock()

    def promise(self, *arguments: Any, **named: Any) -> str:
        """Return a word that stands for the header's path in a command line."""
        word = f"jitstash-header-{key_of(arguments, sorted(named)).decode()}"
        # Kernels are built in other threads, and Inductor's settings are context variables.
        context = contextvars.copy_context()
        self._promised[word] = lambda: context.run(self._precompile, *arguments, **named)
        return word

    def fulfil(self, builder: Any) -> None:
        word = builder._build_option.precompiled_header
        if word in self._promised:
            with self._lock:
                path = self._promised[word]()
            builder._include_dirs_args = builder._include_dirs_args.replace(word, path)


def share_kernels(codecache: Any) -> None:
    from torch.utils._filelock import FileLock

    stock_compile = codecache._worker_compile_cpp
    headers = _Headers(
        patching.expect(codecache, "_precompile_header", "header hashable_cmd_line ...")
    )
    if not {"_build_option", "_include_dirs_args", "_sources_args"} <= set(
        codecache.CppBuilder.__init__.__code__.co_names
    ):
        raise AttributeError("CppBuilder has other fields")

    def compile(lock_path: str, cpp_builders: Sequence[Any]) -> None:
        target = cpp_builders[-1].get_target_file_path()
        # A lock like Inductor's own, which also lets one rank build while the others wait.
        with FileLock(f"{lock_path}.jitstash", timeout=codecache.LOCK_TIMEOUT):
            if os.path.exists(target):
                return stock_compile(lock_path, cpp_builders)  # type: ignore[no-any-return]
            kernel = None
            with guarded("torch"):
                if (store := build.store()) and target.endswith(".so"):
                    kernel = _Kernel(store, cpp_builders, codecache.cache_dir())
                    if (binary := kernel.load()) is not None:
                        codecache.write_atomic(target, binary)
                        return None
            for builder in cpp_builders:
                headers.fulfil(builder)
            start = time.perf_counter()
            stock_compile(lock_path, cpp_builders)
            with guarded("torch"):
                if kernel:
                    kernel.save(Path(target).read_bytes(), time.perf_counter() - start)
            return None

    patching.expect(codecache.CppCodeCache, "load_async", "main_code ...")
    stock_load = codecache.CppCodeCache.load_async.__func__

    @functools.wraps(stock_load)
    def load_async(cls: Any, main_code: str, *more: Any, **named: Any) -> Any:
        """Inductor's name for a kernel on the node is then a whole key too."""
        with guarded("torch"):
            given = inspect.signature(stock_load).bind(cls, main_code, *more, **named).arguments
            source = main_code + (given.get("optimized_code") or "")
            main_code += _users_headers(encode(source), given.get("extra_flags", ())).stamp()
        return stock_load(cls, main_code, *more, **named)

    patching.replace(
        (codecache, "_worker_compile_cpp", compile),
        (codecache, "_precompile_header", headers.promise),
    )
    codecache.CppCodeCache.load_async = classmethod(load_async)


def _users_headers(source: bytes, flags: Sequence[str] = ()) -> Headers:
    """PyTorch's own and the compiler's are on neither of these paths."""
    options = [*(flag for flag in flags if not flag.startswith("-l")), *options_from_variables()]
    return find_headers(source, options, lambda directory: False)


class _Kernel:
    def __init__(self, store: Store, builders: Sequence[Any], directory: str) -> None:
        self._store = store
        outputs = [builder.get_target_file_path() for builder in builders]
        sources = [one._sources_args for one in builders if os.path.isfile(one._sources_args)]
        headers = [builder._build_option.precompiled_header for builder in builders]
        command = "\n".join(builder.get_command_line() for builder in builders)
        for path in (*outputs, *sources):
            command = command.replace(path, "")
        for header in filter(None, headers):
            command = command.replace(f"-include {header} ", "")
        if "rpath" not in command:
            command = command.replace(os.path.dirname(torch.__file__), "torch")
        source = [Path(path).read_bytes() for path in sources]
        found = _users_headers(b"\n".join(source))
        self._problem = found.problem
        self._reach = build.reach(holds_data=found.literal_bytes > SMALL_TABLES, asked=True)
        if directory in command:
            self._problem = "it is linked to files on the node"
        self._label = f"C++ kernel {key_of(source)[:8].decode()}"
        self._notes = {
            "source": source,
            "options": command,
            "cpu": hardware.cpu(),
            "compiler": build.toolchain(),
            "version": build.version(),
        }
        self._key = key_of("kernel", self._notes)

    def load(self) -> bytes | None:
        return self._store.get(self._key)

    def save(self, binary: bytes, seconds: float) -> None:
        if self._problem:
            self._store.decline(b"", self._problem, self._label, seconds)
        else:
            entry = self._key, binary, self._label, seconds
            self._store.put(*entry, notes=self._notes, reach=self._reach)


def share_probes(cpu_vec_isa: Any) -> None:
    """Remember which instruction sets the compiler can build for. Each trial takes seconds."""
    stock_check = cpu_vec_isa.VecISA.check_build

    @functools.wraps(stock_check)
    def check_build(self: Any, code: str) -> Any:
        compiler = build.toolchain()  # Without a compiler it raises what the trial would.
        store, key = None, b""
        with guarded("torch"):
            notes = {"cpu": hardware.cpu(), "compiler": compiler, "version": build.version()}
            key = key_of("probe", code, self.build_arch_flags(), self.build_macro(), notes)
            if (store := build.store()) and store.get(key) is not None:
                return True
        start = time.perf_counter()
        works = stock_check(self, code)
        with guarded("torch"):
            if works and store:  # A failure may be a passing one, such as a full disk.
                store.put(key, b"", f"trial of {self}", time.perf_counter() - start, notes=notes)
        return works

    patching.replace((cpu_vec_isa.VecISA, "check_build", check_build))
