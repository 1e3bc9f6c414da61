"""Puts jitstash in the place of JAX's persistent compilation cache."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import re
import shutil
import sys
from typing import Any

from .._attach import after_import, guarded, stage
from .common import hardware, patching
from .common.notes import flag_notes
from .common.privacy import BYTES_PER_NUMBER, SMALL_TABLES, reach_of
from .common.store import Store, fetch, key_of, store_for

_LARGEST_PRINTED = 1024  # The module's text leaves out constants with more elements.
_CONSTANT = re.compile(
    r"(?<!replica_groups = )(?<!source_target_pairs = )"
    r"dense(_resource)?<([^>]*)> : tensor<((?:\d+x)*)(complex<)?[a-z]+(\d+)"
)
_ARRAY_ATTRIBUTE = re.compile(r"array<[a-z]+(\d+): ((?:[^,>]+, ){16,})")
# These arguments of compile_or_get_cached keep their names, but not their places, across versions.
_REQUEST = "backend computation compile_options host_callbacks executable_devices"
_TUNING = "xla_gpu_per_fusion_autotune_cache_dir"
_XLA_CACHES = (_TUNING, "xla_gpu_kernel_cache_file")
_ROOM_FOR_TUNING = 2**26  # XLA fails the compile if it cannot write a result.
_LOADS_BETWEEN_SWEEPS = 256

_current: contextvars.ContextVar[_Compilation | None] = contextvars.ContextVar("jax", default=None)
# This has the entry of each loaded executable, by its id and fingerprint.
_loaded: dict[tuple[int, bytes], tuple[Store, bytes]] = {}


def attach() -> None:
    after_import("jax._src.compiler", _patch)
    after_import("jax.experimental.serialize_executable", _patch_pickler)


class _Compilation:
    """Serves as JAX's cache during one request for an executable."""

    def __init__(self, store: Store, request: dict[str, Any]) -> None:
        backend, module, options, callbacks, devices = (request[name] for name in _REQUEST.split())
        compiler = sys.modules["jax._src.compiler"]
        self._compiler, self._config = compiler, compiler.config
        self._module, self._options, self._callbacks = module, options, callbacks
        self._store = store
        self._hardware = _hardware(backend.platform, module, devices)
        self._versions = (compiler.lib.version_str, backend.platform_version)
        # On Python 3.14, JAX's key names another codec than the one that it uses.
        self._codec = compiler.compilation_cache.compress_executable(b"")[:4]
        self._lockstep = len({device.process_index for device in devices}) > 1 and (
            self._config.share_binary_between_hosts.value
            or self._config.enable_pgle.value
            or (backend.platform == "gpu" and _shards_autotuning(options))
        )
        self._seconds, self._asked_for, self._hit = 0.0, False, b""

    def get(self, key: str) -> bytes | None:
        if self._is_dumped():
            return None
        found = fetch(self._store, self._completed(key), lockstep=self._lockstep)
        self._hit = self._completed(key) if found is not None else b""
        return found

    def note_result(self, backend: Any, executable: Any) -> None:
        identity = id(executable), executable.fingerprint
        if self._hit:
            _loaded[identity] = self._store, self._hit
        else:
            _loaded.pop(identity, None)
        if self._hit and len(_loaded) % _LOADS_BETWEEN_SWEEPS == 0:
            # An executable takes no weak reference.
            known = [*_loaded]
            live = {one.fingerprint for one in backend.live_executables()}
            for gone in (one for one in known if one[1] not in live):
                _loaded.pop(gone, None)

    def why_not_stored(self) -> str:
        if self._callbacks or "@InspectSharding" in self._module.operation.get_asm(
            large_elements_limit=1
        ):
            return "it calls back into Python"
        return "XLA dumps its compile" if self._is_dumped() else ""

    def put(self, key: str, value: bytes) -> None:
        code = self._module.operation.get_asm(large_elements_limit=_LARGEST_PRINTED)
        notes = self._hardware | {
            "version": self._versions,
            "source": code,
            "options": (os.environ.get("XLA_FLAGS"), self._options.env_option_overrides),
            **flag_notes(os.environ.get("XLA_FLAGS", "").split()),
        }
        reach = reach_of(
            holds_data=_holds_data(code),
            asked=self._asked_for,
            directory=self._config.compilation_cache_dir.value,
        )
        entry = (self._completed(key), value, self._label(key), self._seconds)
        self._store.put(*entry, notes=notes, reach=reach)

    def write(self, key: str, seconds: float, name: str, backend: Any, executable: Any) -> None:
        """Store what JAX would store, but from every process: each has executables of its own."""
        slow = seconds >= self._config.persistent_cache_min_compile_time_secs.value
        if slow or self._store.mode == "all":
            self._seconds = seconds
            self._asked_for = slow and bool(self._config.compilation_cache_dir.value)
            save = self._compiler.compilation_cache.put_executable_and_time
            save(key, name, executable, backend, int(seconds))
        else:
            self._store.note_unmarked(self._label(key), seconds)

    def share_tuning(self) -> None:
        """Point XLA at autotuning results. Unlike executables, they may differ between nodes."""
        debug = self._options.executable_build_options.debug_options
        if not getattr(debug, _TUNING):
            variant = key_of(self._versions, self._hardware["gpu"])[:12].decode()
            directory = _tuning_directory(self._store, f"xla-{variant}")
            if directory and shutil.disk_usage(directory).free > _ROOM_FOR_TUNING:
                setattr(debug, _TUNING, directory)

    def decline(self, key: str, reason: str, seconds: float) -> None:
        self._store.decline(b"", reason, self._label(key), seconds)

    def _is_dumped(self) -> bool:
        """JAX's key leaves out the flags for dumps, and a hit would write next to none."""
        overrides = " ".join(name for name, _ in self._options.env_option_overrides)
        return "xla_dump_" in os.environ.get("XLA_FLAGS", "") + overrides

    def _completed(self, key: str) -> bytes:
        return key_of(key, self._hardware, self._codec, *_repeated_flags())

    def _label(self, key: str) -> str:
        name = key.rpartition("-")[0]
        functions = (op.attributes for op in self._module.body.operations)
        main = next(found for found in functions if str(found["sym_name"]) == '"main"')
        inputs = str(main["function_type"]).partition(" -> ")[0]
        return (name + re.sub(r"tensor<([^>]*)>", r"\1", inputs))[:200]


def _holds_data(code: str) -> bool:
    """Add up the module's different tables, and apart from them its different scalars."""
    tables: dict[object, int] = {}
    scalars = set()
    for match in _CONSTANT.finditer(code):
        is_left_out, text, shape, is_complex, bits = match.groups()
        if is_left_out or text.startswith(("[", '"')):
            elements = math.prod(map(int, shape.split("x")[:-1])) * (2 if is_complex else 1)
            tables[match.start() if is_left_out else text] = elements * math.ceil(int(bits) / 8)
        else:
            scalars.add(text)
    for bits, text in _ARRAY_ATTRIBUTE.findall(code):  # A foreign function gets these.
        tables[text] = text.count(",") * math.ceil(int(bits) / 8)
    return max(sum(tables.values()), BYTES_PER_NUMBER * len(scalars)) > SMALL_TABLES


@functools.cache
def _tuning_directory(_settings: Store, variant: str) -> str:
    return next(iter(stage("jax", variant).values()), "")


def _hardware(platform: str, module: Any, devices: Any) -> dict[str, object]:
    # XLA divides its loops among the cores that it may use while it compiles.
    host: dict[str, object] = {"cpu": (hardware.cpu(), len(os.sched_getaffinity(0)))}
    if platform == "cpu":
        return host
    found: dict[str, object] = {"gpu": sorted({device.device_kind for device in devices})}
    offloads = '_xla_compute_type = "host"' in module.operation.get_asm(large_elements_limit=1)
    return found | host if offloads else found


def _repeated_flags() -> list[str]:
    """Return the flags that are given twice. The last one wins, and JAX before 0.12 sorts them."""
    flags = os.environ.get("XLA_FLAGS", "").split()
    names = [flag.partition("=")[0] for flag in flags]
    return [flag for flag, name in zip(flags, names, strict=True) if names.count(name) > 1]


def _shards_autotuning(options: Any) -> bool:
    """Tell whether each process tunes a part of the module and waits for the other parts."""
    flags = re.findall(r"--xla_gpu_shard_autotuning(?:=(\S+))?", os.environ.get("XLA_FLAGS", ""))
    overrides = dict(options.env_option_overrides)
    setting = overrides.get("xla_gpu_shard_autotuning", flags[-1] if flags else True)
    return str(setting).lower() not in ("false", "0")


def _forget_directory(options: Any, directory: str | None) -> None:
    """Keep XLA's own caches out of the program's directory, and so its path out of the key."""
    debug = options.executable_build_options.debug_options
    for name in _XLA_CACHES if directory else ():
        if os.path.basename(getattr(debug, name, "")) == name:
            setattr(debug, name, "")


def _patch() -> None:
    compiler: Any = sys.modules["jax._src.compiler"]
    cache = compiler.compilation_cache
    compile_or_load, compile = compiler.compile_or_get_cached, compiler._compile_and_write_cache

    signature = patching.signature_with(compile_or_load, _REQUEST)

    @functools.wraps(compile_or_load)
    def compile_or_get_cached(*arguments: Any, **named: Any) -> Any:
        request = signature.bind(*arguments, **named).arguments
        backend, compilation = request["backend"], None
        counting: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        with guarded("jax"):
            directory = compiler.config.compilation_cache_dir.value
            _forget_directory(request["compile_options"], directory)
            store = store_for(f"jax-{sys.modules['jax.version'].__version__}-k2")
            if store.mode != "none" and cache.is_cache_used(backend):
                compilation = _Compilation(store, request)
            elif not compiler.config.enable_compilation_cache.value:
                name = request["computation"].operation.attributes["sym_name"]
                counting = store.switched_off(str(name).strip('"'))
        token = _current.set(compilation)
        try:
            with counting:
                result = compile_or_load(*arguments, **named)
        finally:
            _current.reset(token)
        with guarded("jax"):
            if compilation and backend.platform == "cpu":
                compilation.note_result(backend, result)
        return result

    def compile_and_write(backend: Any, *more: Any, **named: Any) -> Any:
        with guarded("jax"):  # Any earlier, the key would hold the directory's path.
            if (compilation := _current.get()) and backend.platform == "gpu":
                compilation.share_tuning()
        return compile(backend, *more, **named)

    def write(
        cache_key: str,
        compile_time_secs: float,
        module_name: str,
        backend: Any,
        executable: Any,
        *_: Any,  # Before JAX 0.11, the host callbacks follow.
        **__: Any,
    ) -> None:
        with guarded("jax"):
            if (compilation := _current.get()) is None:
                return
            if reason := compilation.why_not_stored():
                compilation.decline(cache_key, reason, compile_time_secs)
            else:
                compilation.write(cache_key, compile_time_secs, module_name, backend, executable)

    patching.replace(
        (compiler, "compile_or_get_cached", compile_or_get_cached),
        (compiler, "_compile_and_write_cache", compile_and_write),
        (compiler, "_cache_write", write),
        (cache, "_get_cache", lambda backend: _current.get()),
    )


def _patch_pickler() -> None:
    """XLA leaves the machine code out when it serializes a CPU executable that it has loaded."""
    pickler = sys.modules["jax.experimental.serialize_executable"]._JaxPjrtPickler
    cache = sys.modules["jax._src.compilation_cache"]
    stock = pickler.persistent_id

    def persistent_id(self: Any, obj: Any) -> Any:
        found = stock(self, obj)
        if found and found[0] == "exec":
            store, key = _loaded.get((id(obj), getattr(obj, "fingerprint", b"")), (None, b""))
            if store and (entry := store.get(key)):
                return "exec", cache.extract_executable_and_time(
                    cache.decompress_executable(entry)
                )[0]
        return found

    patching.replace((pickler, "persistent_id", persistent_id))
