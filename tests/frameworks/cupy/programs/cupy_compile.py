"""Compiles a file through CuPy's own cache calls, with the real NVRTC and no GPU.

Usage: cupy_compile.py SOURCE [OPTION...]

Only the two steps that need a device are replaced: asking for the current one, and loading a cubin.
"""

import hashlib
import inspect
import json
import os
import sys
import time
import types

from cupy._core import core
from cupy.cuda import compiler


class Module:
    def load(self, cubin):
        self.cubin = cubin

    def _set_mapping(self, mapping):
        self.mapping = mapping


def counted(stock):
    def compile(program, *args, **kwargs):
        result = stock(program, *args, **kwargs)
        if program.src:  # CuPy also compiles an empty source, to learn NVRTC's version.
            compiles.append(program.name)
            time.sleep(float(os.environ.get("COMPILE_SECONDS", 0)))
            exec(os.environ.get("DURING_COMPILE", ""))
        return result

    return compile


compiles = []
compiler.function = types.SimpleNamespace(Module=Module)
compiler._get_arch_for_options_for_nvrtc = compiler._get_arch_for_options_for_nvrtc.__wrapped__
compiler._NVRTCProgram.compile = counted(compiler._NVRTCProgram.compile)

options = tuple(sys.argv[2:])
extra = {"arch": os.environ.get("ARCH", "80"), "backend": os.environ.get("BACKEND", "nvrtc")}
if "use_bundled_headers" in inspect.signature(compiler._compile_module_with_cache).parameters:
    extra["use_bundled_headers"] = True
else:
    options += (f"-I{core._get_header_dir_path()}",)
if names := os.environ.get("NAMES"):
    extra["name_expressions"] = names.split()

with open(sys.argv[1]) as file:
    source = file.read()
for _ in range(int(os.environ.get("TIMES", 1))):
    module = compiler._compile_module_with_cache(source, options, **extra)
assert module.cubin.startswith(b"\x7fELF")
found = {
    "compiles": len(compiles),
    "cubin": hashlib.sha256(module.cubin).hexdigest(),
    "kernels": [name for name in ("first", "second") if f".text.{name}".encode() in module.cubin],
    "mapping": getattr(module, "mapping", None),
}
print(json.dumps(found))
