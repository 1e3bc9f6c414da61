"""Describes the processor, the GPUs and the C library of this node, for keys."""

from __future__ import annotations

import functools
import glob
from pathlib import Path

from ... import _core

_GPU_DRIVERS = ("nvidia", "amdgpu", "i915", "xe")


def cpu() -> str:
    """Identify the processor, as far as -march=native can tell two apart."""
    return _core.cpu_identity


@functools.cache
def gpus() -> str:
    """Name the node's GPU models without their driver, which a forked worker must not start."""
    files = (glob.glob(f"/sys/bus/pci/drivers/{driver}/*:*/device") for driver in _GPU_DRIVERS)
    return " ".join(sorted({Path(file).read_text().strip() for some in files for file in some}))


def c_library() -> str:
    """Name the C library, since a binary needs the symbol versions that it was linked with."""
    return _core.libc_identity
