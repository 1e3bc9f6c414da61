"""Labels CUDA's sources, and finds what nvcc and hipcc read unasked, for CuPy and PyCUDA."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
from collections.abc import Sequence

from . import files
from .headers import options_from_variables

_KERNEL_NAME = re.compile(r"__global__\s+(?:void\s+|__launch_bounds__\s*\([^)]*\)\s*)+(\w+)")
_FLAG_VARIABLES = (
    *("NVCC", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND"),
    *("INCLUDES", "SYSTEM_INCLUDES", "CUDAFE_FLAGS", "PTXAS_FLAGS"),  # nvcc.profile adds to these.
)
_SYSTEM_HEADERS = ("/usr/local/include", "/usr/include")
_MARKS_OF_TOOLKITS = ("cuda_runtime_api.h", "hip/hip_runtime.h")
_HOST_COMPILER = re.compile(r"(?:-ccbin|--compiler-bindir)[=\s]+(\S+)")


def label_of(source: str) -> str:
    return ", ".join(_KERNEL_NAME.findall(source)[:3]) or "module"


def implied_options(compiler: str) -> list[str]:
    """Return the options that stand for what the command nvcc or hipcc adds to its arguments."""
    flags = [os.environ.get(name, "") for name in _FLAG_VARIABLES]
    program = os.path.realpath(shutil.which(shlex.split(compiler)[0]) or compiler)
    toolkit = os.path.join(os.path.dirname(os.path.dirname(program)), "include")
    directories = (f"-I{path}" for path in (toolkit, *_SYSTEM_HEADERS))
    return [*filter(None, flags), *options_from_variables(), *directories]


def host_compilers(options: Sequence[str]) -> list[object]:
    """Identify the compilers that nvcc may preprocess with, which bring macros and headers."""
    named = [*_HOST_COMPILER.findall(" ".join(options)), os.environ.get("NVCC_CCBIN", ""), "gcc"]
    commands = (os.path.join(name, "gcc") if os.path.isdir(name) else name for name in named)
    return [files.program_identity(command) for command in commands if command]


@functools.lru_cache(4096)
def is_toolkit(directory: str) -> bool:
    return any(os.path.isfile(os.path.join(directory, mark)) for mark in _MARKS_OF_TOOLKITS)
