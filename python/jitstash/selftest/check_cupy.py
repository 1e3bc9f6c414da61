"""Launches CuPy's own kernels and a raw one. With no GPU, NVRTC compiles the raw one for sm_80."""

import types
from typing import Any

from outcome import Outcome, count_calls, run

_SOURCE = 'extern "C" __global__ void add_one(int* x) { x[threadIdx.x] += 1; }'


class _UnloadedModule:
    def load(self, cubin: bytes) -> None:
        self.cubin = cubin

    def _set_mapping(self, mapping: object) -> None:
        pass


def _launch(cupy: Any) -> tuple[str, object]:
    x = cupy.arange(64, dtype=cupy.int32)
    squares = cupy.ElementwiseKernel("int32 x", "int32 y", "y = x * x", "squares")(x)
    cupy.RawKernel(_SOURCE, "add_one")((1,), (64,), (squares,))
    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), squares.cumsum().tolist()


def _compile_only(compiler: Any) -> tuple[str, object]:
    """Replace the two steps that need a device: asking for the current one, and loading a cubin."""
    compiler.function = types.SimpleNamespace(Module=_UnloadedModule)
    compiler._get_arch_for_options_for_nvrtc = compiler._get_arch_for_options_for_nvrtc.__wrapped__
    return "none; sm_80", compiler._compile_module_with_cache(_SOURCE, (), arch="80").cubin


def check() -> Outcome:
    import cupy

    calls: list[Any] = []
    count_calls(cupy.cuda.compiler._NVRTCProgram, "compile", calls)
    try:
        has_gpu = cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        has_gpu = False
    device, result = _launch(cupy) if has_gpu else _compile_only(cupy.cuda.compiler)
    # CuPy also compiles an empty source, to learn NVRTC's version.
    compiles = sum(bool(program.src.strip()) for program, *_ in calls)
    return Outcome(cupy.__version__, device, result, compiles)


run("cupy", check)
