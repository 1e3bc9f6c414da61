"""Puts jitstash in the place of PyOpenCL's cache of program binaries.

PyOpenCL asks it only for drivers that have no cache of their own. Its launch stubs are pytools'.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._attach import after_import, guarded, is_users_directory, restore_directories
from .common import hardware, patching
from .common.headers import Headers, find_headers, options_from_variables
from .common.notes import device_note, flag_notes
from .common.privacy import SMALL_TABLES
from .common.source_build import SourceBuild
from .common.store import Store, store_for

_POCL = "Portable Computing Language"
_OWNER_ONLY_MARK = ".owner-only"  # src/stage/staged_directory.h has this name too.
# Intel's and Mesa's compilers have many variables, which begin like this.
_SETTING_PREFIXES = ("IGC_", "CL_CONFIG_", "NEOReadDebugKeys", "Override", "RUSTICL_", "CLOVER_")
# Drivers add these to the options that they are given.
_OPTION_VARIABLES = (
    *("AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND", "POCL_EXTRA_BUILD_FLAGS"),
    *("AMD_OCL_LINK_OPTIONS", "AMD_OCL_LINK_OPTIONS_APPEND"),
)
_KERNEL_NAME = re.compile(
    rb"\b(?:__)?kernel\b[^{;]*?\bvoid\s+(?:__attribute__\S*[^{;]*?\)\)\s*)*(\w+)\s*\("
)


def attach() -> None:
    after_import("pyopencl.cache", _patch_cache)
    after_import("pyopencl", _patch_program)


def _patch_program() -> None:
    """Make up for what the drivers' own caches do not know."""
    cl: Any = sys.modules["pyopencl"]
    options_of = patching.expect(cl.Program, "_process_build_options", "context options ...")

    stock_build, stock_compile = cl.Program.build, cl.Program.compile

    def prepare(program: Any, options: Any, headers: Any = None) -> None:
        with guarded("pyopencl"):
            if hasattr(program, "_context"):  # PyOpenCL deletes it after a build through its cache.
                _prepare(program, options_of(program._context, options)[0], headers or ())

    @functools.wraps(stock_build)
    def build(self: Any, options: Any = None, *more: Any, **named: Any) -> Any:
        prepare(self, options)
        if not getattr(cl, "_PYOPENCL_NO_CACHE", False):
            return stock_build(self, options, *more, **named)
        with _store().switched_off("program"):
            return stock_build(self, options, *more, **named)

    @functools.wraps(stock_compile)
    def compile(self: Any, options: Any = None, *more: Any, **named: Any) -> Any:
        prepare(self, options, more[1] if more[1:] else named.get("headers"))
        return stock_compile(self, options, *more, **named)

    patching.replace((cl.Program, "build", build), (cl.Program, "compile", compile))


def _prepare(program: Any, options: bytes, given_headers: Sequence[tuple[str, Any]]) -> None:
    sources = [getattr(one, "_source", None) for one in (program, *dict(given_headers).values())]
    text = b"\n".join(one.encode() if isinstance(one, str) else one or b"" for one in sources)
    platform = program._context.devices[0].platform.name
    if platform == _POCL:  # Its key has the preprocessed source.
        _keep_pocl_directory()
        _check_before_launches()
        headers = _find_headers(text, options)
        if None in sources or headers.problem or headers.literal_bytes > SMALL_TABLES:
            _keep_pocl_files_private()
    elif platform.startswith("NVIDIA") and sources[0]:  # Its key leaves out the headers.
        headers = _find_headers(text, options)
        if stamp := headers.stamp():
            program._source += stamp if isinstance(sources[0], str) else stamp.encode()
            program._prg = None  # PyOpenCL then makes it from the source.
        if headers.problem:
            _store().decline(b"", headers.problem, _label_of(text))


def _keep_pocl_directory() -> None:
    """PoCL ends the program if its directory is gone."""
    if not os.access(os.environ.get("POCL_CACHE_DIR", os.sep), os.F_OK):
        restore_directories("pyopencl")


@functools.cache
def _check_before_launches() -> None:
    """PoCL compiles a kernel once more when it is first launched with a new work-group size."""
    native: Any = sys.modules["pyopencl"]._cl
    stock = native.enqueue_nd_range_kernel

    def enqueue_nd_range_kernel(*arguments: Any, **named: Any) -> Any:
        _keep_pocl_directory()
        return stock(*arguments, **named)

    owners = native, sys.modules["pyopencl"]
    patching.replace(*((one, "enqueue_nd_range_kernel", enqueue_nd_range_kernel) for one in owners))


def _keep_pocl_files_private() -> None:
    directory = os.environ.get("POCL_CACHE_DIR")
    if directory and not is_users_directory(directory):
        with contextlib.suppress(FileNotFoundError):
            Path(directory, _OWNER_ONLY_MARK).touch()


def _store() -> Store:
    return store_for(f"pyopencl-{sys.modules['pyopencl'].VERSION_TEXT}-k2")


def _label_of(source: bytes) -> str:
    return b", ".join(_KERNEL_NAME.findall(source)[:3]).decode() or "program"


def _added_options() -> list[str]:
    return [*(os.environ.get(name, "") for name in _OPTION_VARIABLES), *options_from_variables()]


def _find_headers(source: bytes, options: bytes) -> Headers:
    own = os.path.join(os.path.dirname(sys.modules["pyopencl"].__file__ or ""), "cl")
    every_option = [os.fsdecode(options), *_added_options()]
    return find_headers(source, every_option, lambda directory: directory == own)


def _patch_cache() -> None:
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
        this = None
        with guarded("pyopencl"):
            this = _Build(ctx, source, options_bytes, devices or ctx.devices, identify)
        return this.run() if this else stock(ctx, src, options_bytes, devices, False, include_path)

    patching.replace((cache, "create_built_program_from_source_cached", build))


class _Build:
    """Builds one program for some devices. Devices of one kind share a binary."""

    def __init__(
        self,
        context: Any,
        source: bytes,
        options: bytes,
        devices: Sequence[Any],
        identify: Callable[[Any], object],
    ) -> None:
        self._cl: Any = sys.modules["pyopencl"]
        self._context, self._source, self._options = context, source, options
        self._devices = list(devices)
        # A CPU's name is not enough: a hypervisor can hide instruction sets.
        self._kinds = [
            f"{identify(one)} {hardware.cpu() if one.type & self._cl.device_type.CPU else ''}"
            for one in devices
        ]
        settings = (item for item in os.environ.items() if item[0].startswith(_SETTING_PREFIXES))
        self._notes = {
            "gpu": sorted(set(self._kinds)),
            "options": (options, _added_options(), sorted(settings)),
            "source": source,
            **device_note(", ".join(sorted({one.name for one in devices}))),
            **flag_notes(os.fsdecode(options).split()),
        }
        self._build = SourceBuild(_store(), functools.partial(_find_headers, source, options))

    def run(self) -> tuple[Any, bool]:
        """Return the built program, and whether it came from the cache."""
        with self._build:
            if (entry := self._build.load(self._notes)) is None:
                program = self._compile()
                with guarded("pyopencl"):
                    self._save(program)
                return program, False
        # Some drivers refuse their own binaries.
        logs = program = None
        with guarded("pyopencl"), contextlib.suppress(self._cl.Error):
            program, logs = self._load(marshal.loads(entry))
        if logs:  # The program may have made this warning an error.
            self._cl.compiler_output(f"The compiler said, when this was built from source:\n{logs}")
        return (program, True) if program is not None else (self._compile(), False)

    def _compile(self) -> Any:
        # A driver's own cache may not look at headers.
        stamp = self._build.headers.stamp().encode()
        program = self._cl._cl._Program(self._context, self._source + stamp)
        program.build(self._options, self._devices)
        return program

    def _save(self, program: Any) -> None:
        try:
            built = self._binaries(program)
            problem = "" if all(one[0] for one in built.values()) else "the driver gave no binary"
        except self._cl.Error as error:
            built, problem = {}, f"the driver gave no binary ({error})"
        self._build.save(marshal.dumps(built), _label_of(self._source), self._notes, problem)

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

    def _load(self, built: dict[str, tuple[bytes, str]]) -> tuple[Any, str]:
        binaries = [built[kind][0] for kind in self._kinds]
        program = self._cl._cl._Program(self._context, self._devices, binaries)
        program.build(self._options, self._devices)
        return program, "\n".join(log for _, log in built.values() if log.strip())
