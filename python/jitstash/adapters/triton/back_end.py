"""Finds what decides the code that Triton's back end makes of an IR, besides the options."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from triton import knobs
from triton.backends import backends

from ..common import files
from ..common.foreign import Framework

_MODULES = re.compile(r"triton\.(compiler\.compiler|backends(\.\w+)?\.compiler|_C\.libtriton.*)")
_PLUGINS = ("LLVM_PASS_PLUGIN_PATH", "TRITON_PLUGIN_PATHS", "TRITON_PASS_PLUGIN_PATH")
_STEERING = (
    *("compilation.override", "compilation.dump_ir", "compilation.always_compile"),
    *("compilation.use_ir_loc", "amd.swap_mir", "amd.dump_mir"),
    "runtime.add_stages_inspection_hook",
)
_NOT_FOR_CODE = ("cache", "redis", "proton", "autotuning", "build")

_triton = Framework("triton")


def watch(*, has_just_run: bool) -> None:
    for name, module in [*sys.modules.items()]:
        if _MODULES.fullmatch(name):
            _triton.watch(module, has_just_run=has_just_run)


def problem(backend: object = None) -> str:
    """Say why the stages after the front end must run, or return ""."""
    instruments = getattr(sys.modules.get("triton._instrumentation"), "_callbacks", None)
    if instruments or any(map(_knob, _STEERING)) or any(map(os.environ.get, _PLUGINS)):
        return "a setting watches or changes the compiler's stages"
    if replaced := _triton.replaced():
        return f"the program has replaced {replaced}"
    if foreign := _triton.foreign_code_in(backend):
        return f"its back end, {foreign}, is not Triton's"
    return ""


def settings() -> list[object]:
    """Return the knobs that are set. Triton's key has some, and only if a variable sets them."""
    found: list[object] = [sorted(backends), files.content_digest(_knob("amd.codegen_path") or "")]
    for group_name, group in vars(knobs).items():
        if isinstance(group, knobs.base_knobs) and group_name not in _NOT_FOR_CODE:
            for name, knob in group.knob_descriptors.items():
                # Reading the knob itself would start the tools that some of them name.
                values = vars(group).get(name), os.environ.get(knob.key)
                if values != (None, None):
                    found.append((knob.key, values))
    return found


def files_named_in(options: Any) -> list[str]:
    """Triton reads a library once for each process, and a file of ptxas's options never."""
    libraries = dict(getattr(options, "extern_libs", None) or ()).values()
    words = re.split(r"[\s=,]+", getattr(options, "ptx_options", None) or "")
    found = [files.content_digest(path) for path in (*libraries, *words)]
    # Triton's key has the version of the first ptxas, but Inductor then chooses another.
    assembler = os.environ.get("TRITON_PTXAS_PATH")
    return [*found, repr(files.program_identity(assembler))] if assembler else found


def _knob(path: str) -> Any:
    """Return None in a version that lacks it."""
    group, _, name = path.partition(".")
    return getattr(getattr(knobs, group), name, None)
