import contextlib

import pytest
from nfs_cluster import NfsCluster


@pytest.fixture(scope="session")
def guests(tmp_path_factory):
    with contextlib.ExitStack() as ending:
        yield NfsCluster(tmp_path_factory.mktemp("nfs"), ending)


@pytest.fixture(params=["3", "4.2"])
def nfs(guests, request):
    """Return the guests, with a fresh mount and the name of a tier that does not exist yet."""
    for node in guests.nodes:
        node.shell("rm -rf /run/local/* /run/signals/*")
    guests.mount(request.param)
    guests.new_tier()
    return guests
