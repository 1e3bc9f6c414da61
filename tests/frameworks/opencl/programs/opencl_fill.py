"""Runs one OpenCL kernel, and prints its result and the work that PoCL and PyOpenCL did.

Usage: opencl_fill.py [OPTION...]

With BINARY_CACHE set, PyOpenCL treats PoCL as it does a driver that has no cache of its own.
"""

import json
import os
import sys
import tempfile

os.environ["POCL_DEBUG"] = "general,llvm"

import numpy as np
import pyopencl as cl
import pyopencl.characterize
import pyopencl.invoker

SOURCE = (
    os.environ.get("PREAMBLE", "#define FACTOR 1")
    + """
kernel void fill(global int *out) { int i = get_global_id(0); out[i] = FACTOR * i * i; }
"""
)

stubs = []
generate = pyopencl.invoker._generate_enqueue_and_set_args_module
pyopencl.invoker._generate_enqueue_and_set_args_module = lambda *a: stubs.append(1) or generate(*a)
if os.environ.get("BINARY_CACHE"):
    pyopencl.characterize.has_src_build_cache = lambda device: False

with tempfile.TemporaryFile("w+") as log:
    stderr = os.dup(2)
    os.dup2(log.fileno(), 2)
    try:
        pocl = next(one for one in cl.get_platforms() if one.name == "Portable Computing Language")
        context = cl.Context(pocl.get_devices(cl.device_type.CPU)[:1])
        queue = cl.CommandQueue(context)
        program = cl.Program(context, SOURCE).build(sys.argv[1:])
        result = np.zeros(8, np.int32)
        buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, result.nbytes)
        cl.Kernel(program, "fill")(queue, result.shape, None, buffer)
        cl.enqueue_copy(queue, result, buffer)
    except BaseException:
        os.dup2(stderr, 2)
        raise
    log.seek(0)
    said = log.read()

found = {
    "value": int(result.sum()),
    "builds": said.count("Writing program.bc to"),
    "links": said.count("Linking final module"),
    "stubs": len(stubs),
    "from_binary": program._build_duration_info[1],
}
print(json.dumps(found))
