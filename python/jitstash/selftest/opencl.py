"""Runs one OpenCL kernel, for the checks of PoCL, PyOpenCL and pytools."""

from typing import Any

from outcome import Unusable

_SOURCE = "kernel void fill(global int *out) { int i = get_global_id(0); out[i] = i * i; }"


def find_device(platform_name: str = "") -> Any:
    """Return a device of a platform whose name has this text, and a GPU if there is one."""
    import pyopencl as cl

    try:
        platforms = [one for one in cl.get_platforms() if platform_name in one.name]
        devices = [device for platform in platforms for device in platform.get_devices()]
    except cl.Error:
        devices = []
    if not devices:
        raise Unusable(f"there is no OpenCL device {platform_name}".strip())
    return max(devices, key=lambda device: bool(device.type & cl.device_type.GPU))


def launch(device: Any) -> tuple[Any, object]:
    """Return the program that was built, and the kernel's result."""
    import numpy as np
    import pyopencl as cl

    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    program = cl.Program(context, _SOURCE).build()
    result = np.zeros(8, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, result.nbytes)
    cl.Kernel(program, "fill")(queue, result.shape, None, buffer)
    cl.enqueue_copy(queue, result, buffer)
    return program, result.tolist()
