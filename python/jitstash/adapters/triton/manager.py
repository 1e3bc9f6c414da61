"""Manages Triton's cache. Triton works on files, so a hit puts them into its node directory."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import json
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triton
from triton import knobs
from triton.backends import backends
from triton.compiler import compiler
from triton.runtime import autotuner, cache

from ..._attach import guarded, is_users_directory, stage
from ..common import directory, hardware, patching
from ..common.notes import device_note, option_notes
from ..common.privacy import reach_of
from ..common.recent import Recent
from ..common.store import Store, key_of, store_for
from . import back_end
from .front_end import Translation

_TUNING = ".autotune.json"
# These are Triton's own C modules. The key of another may lack its headers.
_STUBS = ("cuda_utils.", "hip_utils.", "__triton_launcher.")


@dataclasses.dataclass
class _Attempt:
    """Spans one call of triton.compile."""

    source: Any
    options: dict[str, Any]
    until_done: contextlib.ExitStack
    translation: Translation | None = None
    why_not_stored: str = ""
    missed_key: bytes = b""


_current: contextvars.ContextVar[_Attempt | None] = contextvars.ContextVar("triton", default=None)
_written = Recent[str, None](4096)  # These are paths that this process has written.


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
            with guarded("triton"):
                key = self._group_key(filename)
                entry = attempt.until_done.enter_context(_store().get_or_lock(key))
                if entry is not None:
                    group = directory.unpack(entry, self.cache_dir)
                    super().put_group(filename, group)
                    return group
                attempt.missed_key, self._start = key, time.perf_counter()
        return super().get_group(filename)  # Inductor unpacks kernels here.

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        if attempt := _current.get():
            with guarded("triton"):
                self._store_group(attempt, filename, group)
        return super().put_group(filename, group)

    def get_file(self, filename: str) -> Any:
        with guarded("triton"):
            if key := self._file_key(filename):
                entry = _store().get(key)
                return None if entry is None else directory.restore(self.cache_dir, filename, entry)
        path = super().get_file(filename)
        # The key of another file may lack what it was built from, as a C module's lacks headers.
        is_trusted = path in _written or not self._is_cache or is_users_directory(self.cache_dir)
        return path if is_trusted else None

    def put(self, data: Any, filename: str, binary: bool = True) -> Any:
        if filename.startswith("__grp__"):
            # Triton's put() makes and removes a directory, which would be most of a hit's time.
            return directory.restore(self.cache_dir, filename, data.encode())
        path = super().put(data, filename, binary)
        _written[path] = None
        with guarded("triton"):
            if key := self._file_key(filename):
                name, _, kind = filename.partition(".")
                label = f"{name} (autotuning)" if filename.endswith(_TUNING) else name
                notes = {"source": self.key, "version": kind, **_machine(filename)}
                entry = key, Path(path).read_bytes(), label, self._seconds()
                reach = reach_of(holds_data=False, directory=knobs.cache.dir)
                _store().put(*entry, notes=notes, reach=reach)
        return path

    def _seconds(self) -> float:
        return time.perf_counter() - self._start

    def _group_key(self, filename: str) -> bytes:
        host = hardware.cpu() if "cpu" in backends else ""
        return key_of(self.key, filename, host)

    def _file_key(self, filename: str) -> bytes | None:
        if self._is_cache and (filename.endswith(_TUNING) or filename.startswith(_STUBS)):
            return key_of(self.key, filename, _machine(filename), cache.triton_key())
        return None

    def _store_group(self, attempt: _Attempt, filename: str, group: dict[str, str]) -> None:
        label = _label(attempt.source, filename)
        translation = attempt.translation
        if translation and not translation.was_compiled:
            attempt.why_not_stored = "its source object was compiled by two threads at once"
        if attempt.why_not_stored:
            _store().decline(attempt.missed_key, attempt.why_not_stored, label, self._seconds())
        elif attempt.missed_key:
            target = json.loads(Path(group[filename]).read_bytes())["target"]
            notes = {
                "gpu": target,
                **device_note(f"{target['backend']} {target['arch']}"),
                **option_notes(attempt.options),
                "options": (sorted(attempt.options.items()), back_end.settings()),
                "source": translation.text if translation else Path(attempt.source).read_bytes(),
            }
            holds_data = translation is not None and translation.holds_data()
            reach = reach_of(holds_data=holds_data, directory=knobs.cache.dir)
            entry = attempt.missed_key, directory.pack(group), label, self._seconds()
            _store().put(*entry, notes=notes, reach=reach)


def install() -> None:
    if knobs.cache.manager_class is not None:
        return  # The user has chosen another.
    stock_compile, stock_key = compiler.compile, compiler.get_cache_key
    patching.expect(compiler.ASTSource, "make_ir", "self target options codegen_fns ...")

    @functools.wraps(stock_compile)
    def compile(src: Any, target: Any = None, options: Any = None, *more: Any, **named: Any) -> Any:
        with contextlib.ExitStack() as until_done:
            attempt = _Attempt(src, dict(options or {}), until_done)
            until_done.callback(_current.reset, _current.set(attempt))
            try:
                return stock_compile(src, target, options, *more, **named)
            except Exception:
                if attempt.missed_key:
                    _store().decline(attempt.missed_key)
                raise

    # This key also names the kernel's directory, which Inductor relies on.
    def get_cache_key(src: Any, backend: Any, backend_options: Any, env_vars: Any) -> Any:
        attempt, left_out = _current.get(), None
        problem = "it was not compiled through triton.compile" if attempt is None else ""
        with guarded("triton"):
            problem = problem or back_end.problem(backend)
            left_out = back_end.settings(), back_end.files_named_in(backend_options)
        if getattr(backend_options, "ir_override", None):
            problem = "an option replaces one of the compiler's stages"
        if attempt is None or problem or left_out is None:
            if attempt:
                attempt.why_not_stored = problem or "its key could not be completed"
            return stock_key(src, backend, backend_options, env_vars) + uuid.uuid4().hex
        if isinstance(src, compiler.ASTSource):
            attempt.translation = Translation(src, backend, backend_options)
            attempt.until_done.enter_context(_answering_with_translation(src))
        return stock_key(attempt.translation or src, backend, backend_options, env_vars) + repr(
            left_out
        )

    patching.replace(
        (compiler, "get_cache_key", get_cache_key),
        *((module, "compile", compile) for module in (compiler, triton.compiler, triton)),
        *_keeping_all_tuning(),
    )
    knobs.cache.manager_class = Manager
    stage("triton", "k2")


@contextlib.contextmanager
def _answering_with_translation(source: Any) -> Iterator[None]:
    """Make the source's make_ir() give the IR of the calling thread's key."""
    stock = type(source).make_ir

    def make_ir(*arguments: Any, **named: Any) -> Any:
        attempt = _current.get()
        if attempt and attempt.translation and attempt.source is source:
            return attempt.translation.hand_over()
        return stock(source, *arguments, **named)

    source.make_ir = make_ir
    try:
        yield
    finally:
        vars(source).pop("make_ir", None)


def _keeping_all_tuning() -> list[patching.Patch]:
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
    return store_for(f"triton-{triton.__version__}-k2")


def _machine(filename: str) -> dict[str, str]:
    """Triton's key has only the architecture, of the GPU for timings and of the CPU for a stub."""
    return (
        {"gpu": hardware.gpus()}
        if filename.endswith(_TUNING)
        else {"cpu": hardware.cpu() + hardware.c_library()}
    )


def _label(source: Any, filename: str) -> str:
    name = filename.removesuffix(".json")
    if isinstance(source, str):
        return name
    arguments = (
        f"{argument}={_shown(source.constants[(place,)])}"
        if (place,) in source.constants
        else str(source.signature.get(argument))
        for place, argument in enumerate(source.fn.arg_names)
    )
    return f"{name}({', '.join(arguments)})"[:200]


def _shown(constant: object) -> object:
    """Other users can read labels, so texts and collections appear only as their type."""
    is_small = isinstance(constant, (type(None), int, float, triton.language.dtype))
    return constant if is_small else type(constant).__name__
