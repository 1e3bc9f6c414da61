"""Launches an OpenCL kernel, for which PyOpenCL generates a stub and keeps it with pytools."""

from importlib import metadata
from typing import Any

from opencl import find_device, launch
from outcome import Outcome, count_calls, run


def check() -> Outcome:
    import pyopencl.invoker

    calls: list[Any] = []
    count_calls(pyopencl.invoker, "_generate_enqueue_and_set_args_module", calls)
    device = find_device()
    _, result = launch(device)
    return Outcome(metadata.version("pytools"), device.name, result, len(calls))


run("pyopencl", check)
