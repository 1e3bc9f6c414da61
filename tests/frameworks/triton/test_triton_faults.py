"""No exception from Triton's adapter reaches the program."""

import pytest
from adapter_faults import check_calls
from kernel_rigs import needs, printed
from rigs import programs_of


@needs("triton")
@pytest.mark.large
def test_calls_into_jitstash_may_raise(site):
    check_calls(
        site, [programs_of("triton") / "triton_kernels.py"], lambda done: printed(done)["result"]
    )
