"""The cache manager. Triton works on files, so a hit puts them into its directory on the node."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import json
import os
import pickle
import time
import uuid
from pathlib import Path
from typing import Any

import triton
from triton import knobs
from triton.backends import backends
from triton.compiler import compiler
from triton.runtime import autotuner, cache

from .. import ml
from ..store import Store, store_for
from . import dependencies

_TUNING = ".autotune.json"
# Triton's own C modules. The key of another may lack its headers.
_STUBS = ("cuda_utils.", "hip_utils.", "__triton_launcher.")
_PLUGINS = ("LLVM_PASS_PLUGIN_PATH", "TRITON_PLUGIN_PATHS", "TRITON_PASS_PLUGIN_PATH")


@dataclasses.dataclass
class _Attempt:
    """One call of triton.compile."""

    source: Any
    options: dict[str, Any]
    turn: contextlib.ExitStack
    why_not_stored: str = ""
    missed_key: bytes = b""


_current: contextvars.ContextVar[_Attempt | None] = contextvars.ContextVar("triton", default=None)


class Manager(cache.FileCacheManager):  # type: ignore[misc]
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override=override, dump=dump)
        self._is_cache = not (override or dump)
        self._start = time.perf_counter()

    def get_group(self, filename: str) -> Any:
        attempt = _current.get()
        if _store().mode == "none" or (attempt and attempt.why_not_stored):
            return None
        if attempt:
            with ml.surviving("triton"):
                key = self._group_key(filename)
                entry = attempt.turn.enter_context(_store().get_or_take_turn(key))
                if entry is not None:
                    return self._restore_group(filename, pickle.loads(entry))
                attempt.missed_key, self._start = key, time.perf_counter()
        return super().get_group(filename)  # Inductor unpacks kernels here.

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        if attempt := _current.get():
            with ml.surviving("triton"):
                self._store_group(attempt, filename, group)
        return super().put_group(filename, group)

    def get_file(self, filename: str) -> Any:
        with ml.surviving("triton"):
            if key := self._file_key(filename):
                entry = _store().get(key)
                return None if entry is None else self._restore(filename, entry)
        return super().get_file(filename)

    def put(self, data: Any, filename: str, binary: bool = True) -> Any:
        if filename.startswith("__grp__"):
            return self._restore(filename, data.encode())
        path = super().put(data, filename, binary)
        with ml.surviving("triton"):
            if key := self._file_key(filename):
                name, _, kind = filename.partition(".")
                label = f"{name} (autotuning)" if filename.endswith(_TUNING) else name
                notes = {"source": self.key, "version": kind, **_machine(filename)}
                _store().put(key, Path(path).read_bytes(), label, self._seconds(), notes=notes)
        return path

    def _seconds(self) -> float:
        return time.perf_counter() - self._start

    def _group_key(self, filename: str) -> bytes:
        host = ml.cpu() if "cpu" in backends else ""
        return ml.key_of(self.key, filename, knobs.compilation.store_binary_only, host)

    def _file_key(self, filename: str) -> bytes | None:
        if self._is_cache and (filename.endswith(_TUNING) or filename.startswith(_STUBS)):
            return ml.key_of(self.key, filename, _machine(filename))
        return None

    def _restore(self, filename: str, content: bytes) -> str:
        path = Path(self.cache_dir, filename)
        if not (path.exists() and path.read_bytes() == content):
            # Triton's put() makes and removes a directory, which is most of a hit's time.
            unfinished = path.parent.with_name(f".{uuid.uuid4().hex}")
            unfinished.write_bytes(content)
            unfinished.replace(path)
        return str(path)

    def _restore_group(self, filename: str, files: dict[str, bytes]) -> dict[str, str]:
        group = {name: self._restore(name, content) for name, content in files.items()}
        super().put_group(filename, group)
        return group

    def _store_group(self, attempt: _Attempt, filename: str, group: dict[str, str]) -> None:
        label = _label(attempt.source, filename)
        if attempt.why_not_stored:
            _store().decline(b"", attempt.why_not_stored, label, self._seconds())
        elif attempt.missed_key:
            files = {name: Path(path).read_bytes() for name, path in group.items()}
            metadata = json.loads(files[filename])
            source = attempt.source
            notes = {
                "gpu": metadata["target"],
                "options": sorted(attempt.options.items()),
                "source": Path(source).read_text() if isinstance(source, str) else source.hash(),
            }
            entry = pickle.dumps(files, protocol=4)
            _store().put(attempt.missed_key, entry, label, self._seconds(), notes=notes)


def install() -> None:
    if knobs.cache.manager_class is not None:
        return  # The user has chosen another.
    stock_compile, stock_hash = compiler.compile, compiler.ASTSource.hash

    @functools.wraps(stock_compile)
    def compile(src: Any, target: Any = None, options: Any = None, *more: Any, **named: Any) -> Any:
        with contextlib.ExitStack() as turn:
            attempt = _Attempt(src, dict(options or {}), turn)
            if attempt.options.get("ir_override") or _is_steered():
                attempt.why_not_stored = "a setting watches or changes the compiler's stages"
            turn.callback(_current.reset, _current.set(attempt))
            try:
                return stock_compile(src, target, options, *more, **named)
            except Exception:
                if attempt.missed_key:
                    _store().decline(attempt.missed_key)
                raise

    # In Triton's own hash, because that also names the directory, which Inductor relies on.
    def hash(self: Any) -> Any:
        stock = stock_hash(self)
        try:
            more = [] if _is_steered() else dependencies.left_out(self)
        except Exception as error:
            more = [uuid.uuid4().hex]
            if attempt := _current.get():
                attempt.why_not_stored = str(error) or type(error).__name__
        return ml.key_of(stock, more).decode() if more else stock

    ml.replace(
        (compiler.ASTSource, "hash", hash),
        *((module, "compile", compile) for module in (compiler, triton.compiler, triton)),
        *_keeping_all_tuning(),
    )
    knobs.cache.manager_class = Manager


def _keeping_all_tuning() -> list[tuple[Any, str, Any]]:
    """Under `all`, store the results of autotuners that did not ask, where Triton is able to."""
    stock_init = autotuner.Autotuner.__init__
    stock_check = autotuner.Autotuner.check_disk_cache

    @functools.wraps(stock_init)
    def init(self: Any, *arguments: Any, **named: Any) -> None:
        stock_init(self, *arguments, **named)
        if not (self.cache_results or knobs.runtime.interpret) and _store().mode == "all":
            self.cache_results = self.jitstash_unasked = True

    def check_disk_cache(self: Any, tuning_key: Any, configs: Any, bench_fn: Any) -> Any:
        if hasattr(self, "jitstash_unasked") and not _survive_json(tuning_key, configs):
            bench_fn()
            return False
        return stock_check(self, tuning_key, configs, bench_fn)

    return [
        (autotuner.Autotuner, "__init__", init),
        (autotuner.Autotuner, "check_disk_cache", check_disk_cache),
    ]


def _survive_json(tuning_key: Any, configs: Any) -> bool:
    values = [*tuning_key, *(value for config in configs for value in config.kwargs.values())]
    plain = all(type(value) in (type(None), bool, int, float, str) for value in values)
    return plain and all(type(config) is autotuner.Config for config in configs)


def _store() -> Store:
    return store_for(f"triton-{triton.__version__}-k1")


def _is_steered() -> bool:
    settings = knobs.compilation
    watched = (
        settings.override or settings.dump_ir or settings.always_compile or settings.use_ir_loc
    )
    return bool(watched) or any(os.environ.get(name) for name in _PLUGINS)


def _machine(filename: str) -> dict[str, str]:
    """Triton's key has only the architecture, of the GPU for timings and of the CPU for a stub."""
    return {"gpu": ml.gpus()} if filename.endswith(_TUNING) else {"cpu": ml.cpu() + ml.c_library()}


def _label(source: Any, filename: str) -> str:
    name = filename.removesuffix(".json")
    if isinstance(source, str):
        return name
    arguments = (
        f"{argument}={source.constants[(place,)]}"
        if (place,) in source.constants
        else str(source.signature.get(argument))
        for place, argument in enumerate(source.fn.arg_names)
    )
    return f"{name}({', '.join(arguments)})"[:200]
