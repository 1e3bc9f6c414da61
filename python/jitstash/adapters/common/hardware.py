"""Describes the processor, the GPUs and the C library of this node, for keys."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import platform
from pathlib import Path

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
