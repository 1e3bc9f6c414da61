"""Real Apptainer, with a read-only image that lacks jitstash."""

import importlib.util
import os
import sys

import pytest
from rigs import PROJECT

APPTAINER = PROJECT / "build/apptainer/bin/apptainer"
pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(not APPTAINER.exists(), reason="`make test-apptainer` installs Apptainer"),
]

APP = """
import os, numba
double = numba.njit(cache=True)(lambda x: 2 * x)
print(double(21), double.stats.cache_misses.total(), os.environ["PYTHONPATH"].split(":")[-1])
"""


@pytest.fixture
def run(site):
    """Return a function that runs APP in an image of this machine's /usr, a Python and Numba."""
    files, image = site.root / "files", site.root / "image"
    for name in ("usr", "etc", "proc", "sys", "dev", "tmp", "var/tmp", "packages"):
        (files / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (files / name).symlink_to(f"usr/{name}")
    own = {"HOME": site.root, "PATH": f"{APPTAINER.parent}:{os.environ['PATH']}"}
    site.call(APPTAINER, "build", "--sandbox", image, files, env=own)
    (image / ".singularity.d/env/90-environment.sh").write_text("export PYTHONPATH=/packages\n")
    binds = ["/usr", f"{sys.base_prefix}:/python:ro", str(site.write("app.py", APP))]
    for name in ("numba", "llvmlite", "numpy"):
        [place] = importlib.util.find_spec(name).submodule_search_locations
        binds += [
            f"{place}{end}:/packages/{name}{end}:ro"
            for end in ("", ".libs")
            if os.path.exists(place + end)
        ]

    def run(*options, **variables):
        # Without the host's /tmp, nothing of the site is visible unless jitstash binds it.
        words = ["--userns", "--no-mount", "tmp,cwd,home", "--bind", ",".join(binds), *options]
        program = ("/python/bin/python3", site.app / "app.py")
        return site.run(APPTAINER, "-s", "exec", *words, image, *program, env=own | variables)

    return run


def test_a_fresh_node_is_warm_and_the_image_keeps_its_pythonpath(site, run):
    settings = site.write("site.toml", f"path = '{site.tier}'")
    results = [run(JITSTASH_PATH="", JITSTASH_CONFIG=settings) for _ in range(2)]
    assert [one.stdout + one.stderr for one in results] == ["42 1 /packages\n", "42 0 /packages\n"]
    assert [(one.report["compiles"], one.report["hits"]) for one in results] == [(1, 0), (0, 1)]


def test_an_isolated_container_gets_nothing_and_one_warning(site, run):
    result = run("--containall", "--env", "NUMBA_CACHE_DIR=/dev/shm")
    assert result.stdout == "42 1 /packages\n"
    [warning] = result.stderr.splitlines()
    assert "under --containall" in warning
    assert "IMAGE jitstash run" in warning
    assert not site.tier.exists()
