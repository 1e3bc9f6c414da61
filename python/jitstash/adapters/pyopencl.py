"""Puts jitstash in the place of PyOpenCL's cache of program binaries.

PyOpenCL asks it only for drivers that have no cache of their own. Its launch stubs are pytools'.
"""

from __future__ import annotations

import functools
import hashlib
import marshal
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from .._attach import after_import, encode
from . import ml
from .headers import Headers, find_headers
from .store import store_for

# Drivers add these to the options that they are given.
_OPTION_VARIABLES = (
    *("AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND", "POCL_EXTRA_BUILD_FLAGS"),
    *("AMD_OCL_LINK_OPTIONS", "AMD_OCL_LINK_OPTIONS_APPEND"),
)
_KERNEL_NAME = re.compile(
    rb"\b(?:__)?kernel\b[^{;]*?\bvoid\s+(?:__attribute__\S*[^{;]*?\)\)\s*)*(\w+)\s*\("
)


def attach() -> None:
    after_import("pyopencl.cache", _patch)


def _patch() -> None:
    cache: Any = sys.modules["pyopencl.cache"]
    stock = cache.create_built_program_from_source_cached
    identify = cache.get_device_cache_id

    @functools.wraps(stock)
    def build(
        ctx: Any,
        src: str | bytes,
        options_bytes: bytes,
        devices: Sequence[Any] | None = None,
        cache_dir: object = None,
        include_path: Sequence[str] | None = None,
    ) -> Any:
        if cache_dir is not None:  # The program chose a place, or no cache.
            return stock(ctx, src, options_bytes, devices, cache_dir, include_path)
        source = src.encode() if isinstance(src, str) else src
        return _Build(ctx, source, options_bytes, devices or ctx.devices, identify).run()

    ml.replace((cache, "create_built_program_from_source_cached", build))


class _Build:
    """One program for some devices. Devices of one kind share a binary."""

    def __init__(
        self,
        context: Any,
        source: bytes,
        options: bytes,
        devices: Sequence[Any],
        identify: Callable[[Any], object],
    ) -> None:
        self._cl: Any = sys.modules["pyopencl"]
        self._store = store_for(f"pyopencl-{self._cl.VERSION_TEXT}-k1")
        self._context, self._source, self._options = context, source, options
        self._devices = list(devices)
        # A CPU's name is not enough: a hypervisor can hide instruction sets.
        self._kinds = [
            f"{identify(one)} {ml.cpu() if one.type & self._cl.device_type.CPU else ''}"
            for one in devices
        ]
        self._added = [os.environ.get(name, "") for name in _OPTION_VARIABLES]
        self._headers = self._find_headers()
        self._notes = {
            "gpu": sorted(set(self._kinds)),
            "options": (options, self._added),
            "source": source,
            **self._headers.notes(),
        }
        self._key = hashlib.sha256(encode(repr((self._notes, self._headers.stamp())))).digest()

    def run(self) -> tuple[Any, bool]:
        """Return the built program, and whether it came from the cache."""
        with self._store.get_or_take_turn(self._key) as entry:
            if entry is None:
                return self._compile_and_store(), False
        try:
            return self._load(marshal.loads(entry)), True
        except self._cl.Error:  # Some drivers refuse their own binaries.
            return self._compile(), False

    def _find_headers(self) -> Headers:
        options = [os.fsdecode(self._options), *self._added]
        own = os.path.join(os.path.dirname(self._cl.__file__), "cl")
        return find_headers(self._source, options, lambda directory: directory == own)

    def _compile(self) -> Any:
        # A driver's own cache may not look at headers.
        program = self._cl._cl._Program(
            self._context, self._source + self._headers.stamp().encode()
        )
        program.build(self._options, self._devices)
        return program

    def _compile_and_store(self) -> Any:
        start = time.perf_counter()
        try:
            program = self._compile()
        except Exception:
            self._store.decline(self._key)
            raise
        label = b", ".join(_KERNEL_NAME.findall(self._source)[:3]).decode() or "program"
        try:
            built = self._binaries(program)
            problem = "" if all(one[0] for one in built.values()) else "the driver gave no binary"
        except self._cl.Error as error:
            problem = f"the driver gave no binary ({error})"
        if self._find_headers() != self._headers:
            problem = "a header changed during the compile"
        seconds = time.perf_counter() - start
        if problem:
            self._store.decline(self._key, problem, label, seconds)
        else:
            entry, private = marshal.dumps(built), not self._headers.complete
            self._store.put(self._key, entry, label, seconds, notes=self._notes, private=private)
        return program

    def _binaries(self, program: Any) -> dict[str, tuple[bytes, str]]:
        info = self._cl.program_info
        devices, binaries = program.get_info(info.DEVICES), program.get_info(info.BINARIES)
        return {
            kind: (
                bytes(binaries[devices.index(device)]),
                program.get_build_info(device, self._cl.program_build_info.LOG),
            )
            for kind, device in zip(self._kinds, self._devices, strict=True)
        }

    def _load(self, built: dict[str, tuple[bytes, str]]) -> Any:
        binaries = [built[kind][0] for kind in self._kinds]
        program = self._cl._cl._Program(self._context, self._devices, binaries)
        program.build(self._options, self._devices)
        if logs := "\n".join(log for _, log in built.values() if log.strip()):
            self._cl.compiler_output(f"The compiler said, when this was built from source:\n{logs}")
        return program
