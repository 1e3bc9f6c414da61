import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from rigs import PROJECT, Cluster, Site

# The threads of OpenBLAS spin for a while in each process that imports NumPy or SciPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)  # The markers must be there when -m selects by them.
def pytest_collection_modifyitems(items):
    for item in items:
        for rig in ("gpu", "nfs"):
            if item.path.is_relative_to(PROJECT / "tests" / rig):
                item.add_marker(rig)
        if {"cluster_support", "in_slurm"} & {*item.fixturenames}:
            item.add_marker("root")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("this needs root")


@pytest.fixture
def site(tmp_path):
    place = Site(tmp_path)
    yield place
    assert [*place.home.rglob("*")] == [], "something was made in home"
    assert not [*place.app.rglob("*.nb[ic]")], "Numba wrote beside the source"


@pytest.fixture
def cluster_support():
    """Skip unless this machine can run a simulated cluster."""
    if why_not := Cluster.why_not():
        pytest.skip(why_not)


@pytest.fixture
def cluster(cluster_support):
    # Not pytest's directory, which other users cannot enter.
    with tempfile.TemporaryDirectory() as root:
        yield Cluster(root)


@pytest.fixture
def in_slurm(site):
    """Return a function that runs a script with a real two-node Slurm at hand."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "ip"))):
        pytest.skip("this needs root, Slurm, MUNGE and iproute2")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no network namespace")

    def run(script, **options):
        # A short path: that of a socket has a limit.
        with tempfile.TemporaryDirectory() as state:
            return site.call(
                PROJECT / "tests/support/slurm.sh", state, "bash", "-c", script, **options
            )

    return run


@pytest.fixture(scope="session")
def find_python():
    """Return the first installed Python of the given versions, or skip."""

    def find(*versions):
        pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
        for version in versions:
            on_path = shutil.which(f"python{version}")
            for python in filter(None, [*pyenv.glob(f"versions/{version}.*/bin/python"), on_path]):
                if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
                    return python
        return pytest.skip(f"no Python {' or '.join(versions)} is installed")

    return find
