"""A failure of jitstash's own work costs a build, and not the job."""

import pytest
from adapter_faults import check_calls
from rigs import programs_of


@pytest.mark.large
@pytest.mark.parametrize("name", ["pyximport", "ffcx"])
def test_calls_into_jitstash_may_raise(site, name):
    # With no directory of jitstash's, a framework falls back on its own in home.
    program = [programs_of("builds") / "each_framework.py", name]
    check_calls(site, program, lambda done: done.stdout.splitlines()[-1], {"HOME": site.app})
