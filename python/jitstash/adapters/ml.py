"""What the adapters for Triton, JAX and PyTorch have in common."""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import inspect
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._attach import encode, warn
from .store import Store

_CPUINFO = "/proc/cpuinfo"
# The model and the instruction set on x86, Arm, POWER and RISC-V. Clocks and core numbers vary.
_CPU_FIELDS = (
    *("vendor_id", "cpu family", "model", "flags"),
    *("CPU implementer", "CPU part", "Features", "cpu", "isa"),
)
_GPU_DRIVERS = ("nvidia", "amdgpu", "i915", "xe")


@functools.cache
def cpu() -> str:
    """Describe the processor, as far as -march=native can tell two apart."""
    found = [platform.machine()]
    with open(_CPUINFO) as lines:
        for line in iter(lambda: lines.readline().strip(), ""):  # The first core stands for all.
            name, _, value = line.partition(":")
            if name.strip() in _CPU_FIELDS:
                found.append(value.strip())
    with contextlib.suppress(OSError):
        found.append(Path("/proc/sys/abi/sve_default_vector_length").read_text())
    return " ".join(found)


@functools.cache
def gpus() -> str:
    """Name the node's GPU models without their driver, which a forked worker must not start."""
    files = (glob.glob(f"/sys/bus/pci/drivers/{driver}/*:*/device") for driver in _GPU_DRIVERS)
    return " ".join(sorted({Path(file).read_text().strip() for some in files for file in some}))


def c_library() -> str:
    """Name the C library, since a binary needs the symbol versions that it was linked with."""
    with contextlib.suppress(ValueError, OSError):
        return os.confstr("CS_GNU_LIBC_VERSION") or ""
    return ""


def key_of(*parts: object) -> bytes:
    return hashlib.sha256(encode(repr(parts))).hexdigest().encode()


def fetch(store: Store, key: bytes, *, lockstep: bool) -> bytes | None:
    """Look the key up. With `lockstep` its compile waits for other ranks, so all must hit alike."""
    if not lockstep:
        return store.get(key)
    return store.get_agreed(key) if store.is_agreed else None


def expect(owner: Any, name: str, *parameters: str) -> Callable[..., Any]:
    """Return the framework's function, if its parameters begin as the adapter assumes."""
    function: Callable[..., Any] = getattr(owner, name)
    if tuple(inspect.signature(function).parameters)[: len(parameters)] != parameters:
        raise TypeError(f"{name} has other parameters")
    return function


@contextlib.contextmanager
def surviving(framework: str) -> Iterator[None]:
    """Turn a failure of the adapter's own work into one warning. The framework then compiles."""
    try:
        yield
    except Exception as error:
        warn(
            f"failure {framework}",
            f"cannot cache some of {framework}'s code ({type(error).__name__}: {error}); it is "
            "compiled instead. If this persists, upgrade jitstash.",
        )
