"""Builds a program through PyOpenCL's cache of binaries, as for a driver that has no cache."""

from opencl import find_device, launch
from outcome import Outcome, run


def check() -> Outcome:
    import pyopencl.characterize

    pyopencl.characterize.has_src_build_cache = lambda device: False
    device = find_device()
    program, result = launch(device)
    _, was_cached, _ = program._build_duration_info
    return Outcome(pyopencl.VERSION_TEXT, device.name, result, int(not was_cached))


run("pyopencl", check)
