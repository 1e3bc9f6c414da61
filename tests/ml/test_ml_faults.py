"""No exception from the adapters of Triton and PyTorch reaches the program."""

import pytest
from adapter_faults import check_calls
from kernel_rigs import PROGRAMS, needs, printed


@pytest.mark.parametrize(
    "program",
    [
        pytest.param("triton_kernels.py", marks=needs("triton")),
        pytest.param("torch_step.py", marks=needs("torch")),
    ],
)
def test_calls_into_jitstash_may_raise(site, program):
    check_calls(site, [PROGRAMS / program], lambda done: printed(done)["result"])
