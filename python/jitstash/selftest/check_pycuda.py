"""Launches a kernel with PyCUDA. With no GPU, nvcc compiles it for sm_80."""

from typing import Any

from outcome import Outcome, count_calls, run

_SOURCE = 'extern "C" __global__ void twice(int* x) { x[threadIdx.x] *= 2; }'


def check() -> Outcome:
    import numpy as np
    import pycuda
    from pycuda import compiler, driver

    calls: list[Any] = []
    count_calls(compiler, "call_capture_output", calls)
    try:
        driver.init()
        context = driver.Device(0).make_context()
    except driver.Error:
        device, result = "none; sm_80", compiler.compile(_SOURCE, arch="sm_80", no_extern_c=True)
    else:
        values = np.arange(64, dtype=np.int32)
        kernel = compiler.SourceModule(_SOURCE, no_extern_c=True).get_function("twice")
        kernel(driver.InOut(values), block=(64, 1, 1))
        device, result = context.get_device().name(), values.tolist()
        context.pop()
    compiles = sum("--cubin" in words for words, *_ in calls)
    return Outcome(pycuda.VERSION_TEXT, device, result, compiles)


run("pycuda", check)
