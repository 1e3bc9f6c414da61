"""What the adapters for Triton, JAX and PyTorch have in common, and PyOpenCL's in part."""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import inspect
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._attach import encode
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
    with contextlib.suppress(OSError), open(_CPUINFO) as lines:
        for line in iter(lambda: lines.readline().strip(), ""):  # The first core stands for all.
            name, _, value = line.partition(":")
            if name.strip() in _CPU_FIELDS:
                found.append(value.strip())
    if len(found) == 1:
        found.append(platform.node())  # An unknown processor is like no other node's.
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


def replace(*patches: tuple[Any, str, Any]) -> None:
    """Set each (owner, name, replacement), or none unless each takes every call that stock does."""
    for owner, name, replacement in patches:
        function = replacement.__func__ if isinstance(replacement, staticmethod) else replacement
        ours = inspect.signature(function, follow_wrapped=False)
        if not _takes_all_calls(ours, inspect.signature(getattr(owner, name))):
            raise TypeError(f"{name} has other parameters")
    for owner, name, replacement in patches:
        setattr(owner, name, replacement)


def _takes_all_calls(ours: inspect.Signature, stock: inspect.Signature) -> bool:
    """Names count, as a caller may use keywords. So do defaults, which a replacement passes on."""
    rest = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    named = [(p.name, p.kind, p.default) for p in ours.parameters.values() if p.kind not in rest]
    wanted = [(p.name, p.kind, p.default) for p in stock.parameters.values()]
    takes_more = len(ours.parameters) - len(named) == len(rest)
    return named == (wanted[: len(named)] if takes_more else wanted)
