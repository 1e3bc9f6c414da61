"""numba-cuda on a real GPU. Its kernels are not shared, and must not go stale either."""

import pytest
from kernel_rigs import needs, printed
from ml_rigs import require_gpus

pytestmark = needs("numba_cuda")

PROGRAM = """
import json, os
import numba, numpy as np
vars(np).setdefault("row_stack", np.vstack)  # numba-cuda needs it, and NumPy 2.5 lacks it.
from numba import cuda

FACTOR = int(os.environ["FACTOR"])

@numba.njit(cache=True)
def scaled(x):
    return x * FACTOR

@cuda.jit(cache=True)
def scale(values):
    values[cuda.grid(1)] = scaled(values[cuda.grid(1)])

@numba.vectorize(["int64(int64)"], target="cuda")
def shift(x):
    return x + FACTOR

values = cuda.to_device(np.arange(256 * 256))
scale[256, 256](values)
print(json.dumps([int(shift(values).copy_to_host()[10]), scaled(1)]))
"""


@pytest.mark.parametrize("mode", ["marked", "all"])
def test_a_changed_global_reaches_the_kernel_and_host_code_is_shared(site, mode):
    require_gpus(site, "from numba import cuda; print(len(cuda.gpus))")
    program = site.write("program.py", PROGRAM)
    for factor, node in ((2, "a"), (3, "a"), (2, "b")):
        result = site.python(program, node=node, env={"FACTOR": factor, "JITSTASH_CACHE": mode})
        assert (printed(result), result.report["warnings"]) == ([11 * factor, factor], [])
    assert (result.report["hits"], result.report["compiles"]) == (1, 0)
