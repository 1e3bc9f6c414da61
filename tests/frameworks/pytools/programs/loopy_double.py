"""Generates one kernel with loopy, runs it with OpenCL, and prints its result."""

import loopy as lp
import numpy as np
import pyopencl as cl
from loopy.version import LOOPY_USE_LANGUAGE_VERSION_2018_2  # noqa: F401

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
kernel = lp.make_kernel("{ [i]: 0 <= i < n }", "out[i] = 2 * a[i]")
_, (out,) = kernel.executor(queue.context)(queue, a=np.arange(8, dtype=np.int32))
print(out.sum())
