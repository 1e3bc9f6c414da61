"""The soak in a few seconds. `make soak` runs it for ten minutes."""

import tempfile

import pytest
from soak import Soak


@pytest.mark.usefixtures("cluster_support")
def test_kills_gc_and_a_purge_harm_no_reader_and_leave_no_litter():
    with tempfile.TemporaryDirectory() as root:
        soak = Soak(root)
        soak.run(seed=1, seconds=0.001, rounds=6)  # The rounds decide, on any machine.
    assert soak.failures == []
    for happened in ("hits", "killed", "purges", "gc jobs", "read jobs", "entries read back"):
        assert soak.counts[happened] > 0, soak.counts
